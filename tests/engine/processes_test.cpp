// The host library in a container, and across a fork.
#include <specconv/model.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "host/cpu_quota.hpp"
#include "network.hpp"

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
  constexpr std::int64_t kChannels = 64, kLongest = 200;
  Network network({1, kChannels, -1});
  network.add_constant("w", {kChannels, kChannels, 1}, Floats(kChannels * kChannels, 1));
  network.graph.add_node("Conv", "", {"x", "w"}, {"y"});
  sc_machine machine = SC_MACHINE_INIT;
  machine.threads = 2;
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.machine = &machine;
  const sc_graph graph = network.graph.view();
  sc_model* model = nullptr;
  ASSERT_EQ(sc_model_create(&graph, &options, &model, nullptr), SC_OK);
  const auto answers = [&](std::int64_t length) {
    Floats x(kChannels * length, 1), y(x.size());
    sc_tensor input = network.input;
    input.shape[2] = length;
    input.data = x.data();
    void* const output = y.data();
    return sc_model_run(model, &input, &output, nullptr) == SC_OK &&
           y == Floats(y.size(), kChannels);
  };

  std::atomic<bool> is_done = false;
  std::thread server([&] {
    for (std::int64_t i = 0; !is_done; ++i) EXPECT_TRUE(answers(1 + i % kLongest));
  });
  for (int i = 0; i < 20 && !HasFailure(); ++i) {
    if (i >= 10) {  // from now on, the forking thread has a pool too
      EXPECT_TRUE(answers(kLongest));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(answers(kLongest) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  is_done = true;
  server.join();
  sc_model_destroy(model);
}

}  // namespace
}  // namespace specconv::test
