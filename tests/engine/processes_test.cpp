// The host library in a container, and across a fork.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "host/cpu_quota.hpp"
#include "summing_model.hpp"

namespace specconv::test {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_among(const std::map<std::string, std::string>& files) {
  std::string root = ::testing::TempDir() + "cgroups-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    const fs::path path = fs::path(root) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const std::optional<int> quota = host::cpu_quota(root);
  fs::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheLeastOfAGroupAndThoseAboveItRoundedUp) {
  const auto quota = [](const char* pod, const char* own) {
    return quota_among({{"proc/self/mountinfo",
                         "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                         "30 21 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"},
                        {"proc/self/cgroup", "0::/pod/own:1"},
                        {"sys/fs/cgroup/pod/cpu.max", pod},
                        {"sys/fs/cgroup/pod/own:1/cpu.max", own},
                        {"sys/fs/cgroup/pod/other/cpu.max", "100000 100000"}});
  };
  EXPECT_EQ(quota("max 100000", "max 100000"), std::nullopt);
  EXPECT_EQ(quota("max 100000", "250000 100000"), 3);
  EXPECT_EQ(quota("100000 50000", "800000 100000"), 2);
  EXPECT_EQ(quota("800000 100000", "1000 100000"), 1);
}

TEST(CpuQuota, IsFoundInVersionOneWhereAMountShowsOneGroup) {
  const auto quota = [](const char* microseconds) {
    return quota_among({{"proc/self/mountinfo",
                         "31 21 0:27 /docker/a /cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                         "32 21 0:28 /docker/a /cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct"},
                        {"proc/self/cgroup", "3:cpuset:/b\n2:cpu,cpuacct:/docker/a\n0::/"},
                        {"cgroup/cpu/cpu.cfs_quota_us", microseconds},
                        {"cgroup/cpu/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(quota("400000"), 4);
  EXPECT_EQ(quota("-1"), std::nullopt);
  EXPECT_EQ(quota_among({}), std::nullopt);
}

TEST(Model, AnswersInAChildThatWasForkedBesideAPlanningThread) {
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
  GTEST_SKIP() << "a fork can leave the sanitizer's own allocator locked";
#endif
#endif
  constexpr std::int64_t kLongest = 200;
  sc_machine machine = SC_MACHINE_INIT;
  machine.threads = 2;
  const SummingModel model(machine);

  std::atomic<bool> is_done = false;
  std::thread server([&] {
    for (std::int64_t i = 0; !is_done; ++i) EXPECT_TRUE(model.answers(1 + i % kLongest));
  });
  for (int i = 0; i < 20 && !HasFailure(); ++i) {
    if (i >= 10) {  // from now on, the forking thread has a pool too
      EXPECT_TRUE(model.answers(kLongest));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(model.answers(kLongest) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  is_done = true;
  server.join();
}

}  // namespace
}  // namespace specconv::test
