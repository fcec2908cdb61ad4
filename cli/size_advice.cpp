#include "size_advice.hpp"

#include "io/error.hpp"
#include "scoring.hpp"

namespace specconv::cli {

void check_network_fits(const std::string& name, const io::Description& description,
                        const io::DataSet& data, const io::Run& run, bool has_weights) {
  // Plans each network that the run needs, and returns the first one's objection.
  const auto objection_to = [&](io::ImageShape shape, std::int64_t batch) -> std::string {
    io::Model model = {description, {}, io::Values(run.recipe.dtype, 0), {}};
    model.description.resolve(shape, std::ssize(data.class_names));
    try {
      for (const io::Plan& plan :
           {run.training_plan(batch), inference_plan(model, data.test.count(), run.engine)}) {
        io::Network(model.description, plan).check_memory();
      }
      return "";
    } catch (const io::DataError& error) {
      return error.what();
    }
  };
  const io::ImageShape shape = data.shape();
  const std::int64_t batch = std::min(run.recipe.batch, data.train.count());
  const std::string objection = objection_to(shape, batch);
  if (objection.empty()) return;
  std::string cures;
  // Batch normalisation needs two images.
  if (batch > 2 && objection_to(shape, 2).empty()) {
    std::int64_t fewer = batch / 2;
    while (fewer > 2 && !objection_to(shape, fewer).empty()) fewer /= 2;
    cures = fmt::format("--batch {}", std::max<std::int64_t>(fewer, 2));
  }
  for (io::ImageShape smaller = shape;
       !has_weights && std::min(smaller.height, smaller.width) > 64;) {
    smaller.height = smaller.height * 3 / 4;
    smaller.width = smaller.width * 3 / 4;
    if (!objection_to(smaller, batch).empty()) continue;
    cures +=
        fmt::format("{}--size {}x{}", cures.empty() ? "" : " or ", smaller.width, smaller.height);
    break;
  }
  if (cures.empty()) {
    throw io::DataError("{} cannot train on images of {}x{} ({}). Change {}{} or the network", name,
                        shape.width, shape.height, objection, has_weights ? "--batch" : "--size",
                        run.engine.algorithm == SC_ALGORITHM_AUTO ? "" : ", --algorithm");
  }
  throw io::DataError("{} is too large for images of {}x{} in batches of {} ({}). Give {}", name,
                      shape.width, shape.height, batch, objection, cures);
}

}  // namespace specconv::cli
