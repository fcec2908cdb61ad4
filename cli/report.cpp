#include "report.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands.hpp"
#include "console.hpp"
#include "io/error.hpp"
#include "io/text.hpp"
#include "outputs.hpp"

namespace specconv::cli {
namespace {

constexpr std::string_view kOpening =
    "<!doctype html>\n<html lang=en><meta charset=utf-8>"
    "<meta name=viewport content=\"width=device-width, initial-scale=1\">";

constexpr std::string_view kStyle = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2.2rem 0 .4rem; font-size: 1.15rem }
p, small { color: #556 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .55rem; text-align: right; border-bottom: 1px solid #e6e8ee }
.name { text-align: left }
.turned span { writing-mode: vertical-rl; transform: rotate(180deg); display: inline-block }
thead th { vertical-align: bottom }
.scroll { overflow-x: auto }
.bar { height: .7rem; background: #2563b0 }
.row { display: flex; flex-wrap: wrap; gap: 1rem }
svg { width: 30rem; max-width: 100%; font-size: 12px }
figure { margin: 0; width: 6.8rem; font-size: 13px }
img { width: 6.8rem; height: 6.8rem; object-fit: contain; image-rendering: pixelated }
)";

std::string escaped(const std::string& text) {
  std::string html;
  for (const char c : io::valid_utf8(printable(text))) {
    const bool is_markup = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const auto byte = [&](std::size_t i) {
    return i < bytes.size() ? static_cast<std::uint8_t>(bytes[i]) : 0;
  };
  std::string text;
  for (std::size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
    text += kDigits[(byte(bit / 8) << 8 | byte(bit / 8 + 1)) >> (10 - bit % 8) & 63];
  }
  text.resize((text.size() + 3) / 4 * 4, '=');
  return text;
}

// 1, 2 or 5 times a power of ten, giving about five ticks.
double tick_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  const double ratio = span / 5 / power;
  return power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1);
}

struct Curve {
  const char* name;
  const char* colour;
  double io::EpochScores::*field;
};

std::string chart(const char* title, const std::vector<io::EpochScores>& history, double scale,
                  std::vector<Curve> curves) {
  std::erase_if(curves, [&](const Curve& curve) {
    return std::ranges::any_of(history,
                               [&](const auto& epoch) { return std::isnan(epoch.*curve.field); });
  });
  std::vector<double> values;
  for (const Curve& curve : curves) {
    for (const io::EpochScores& epoch : history) values.push_back(scale * epoch.*curve.field);
  }
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  const double step = tick_step(std::max({*most - *least, *most * 1e-3, 1e-6}));
  const double high = std::ceil(*most / step) * step;
  const double low = std::min(std::floor(*least / step) * step, high - step);
  const auto epochs = static_cast<double>(history.size());
  const auto x = [&](double epoch) {
    return epochs > 1 ? 55 + 410 * (epoch - 1) / (epochs - 1) : 260;
  };
  const auto y = [&](double value) { return 230 - 195 * (value - low) / (high - low); };

  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 480 275" role="img" aria-label="{0}"><text x="55" y="18" font-weight="bold">{0}</text>)"
      R"(<text x="260" y="268" text-anchor="middle">epoch</text>)",
      title);
  for (int i = 0; i <= std::lround((high - low) / step); ++i) {
    svg += fmt::format(R"(<path d="M55 {0:.1f}H465" stroke="#e6e8ee"/>)"
                       R"(<text x="48" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
                       y(low + i * step), low + i * step);
  }
  const auto every = static_cast<std::size_t>(std::max(1.0, tick_step(epochs / 2)));
  for (std::size_t epoch = every; epoch <= history.size(); epoch += every) {
    svg += fmt::format(R"(<text x="{:.1f}" y="249" text-anchor="middle">{}</text>)",
                       x(static_cast<double>(epoch)), epoch);
  }
  int legend = 340;
  for (const Curve& curve : curves) {
    std::string points;
    double epoch = 0;
    for (const io::EpochScores& scores : history) {
      points += fmt::format("{:.1f},{:.1f} ", x(++epoch), y(scale * scores.*curve.field));
    }
    svg += fmt::format(
        R"(<polyline points="{0}" fill="none" stroke="{1}" stroke-width="2"/>)"
        R"(<circle cx="{2:.1f}" cy="{3:.1f}" r="3" fill="{1}"/><text x="{4}" y="18" fill="{1}">&#9679; {5}</text>)",
        points, curve.colour, x(epochs), y(scale * history.back().*curve.field), legend,
        curve.name);
    legend += 80;
  }
  return svg + "</svg>\n";
}

std::string curves(const io::Model& model) {
  if (!model.run || model.run->history.empty()) return "";
  using Epoch = io::EpochScores;
  constexpr const char* kBlue = "#2563b0";
  constexpr const char* kOrange = "#c2570c";
  return "<h2>Training</h2><div class=row>" +
         chart("Loss", model.run->history, 1,
               {{"training", kBlue, &Epoch::train_loss}, {"test", kOrange, &Epoch::test_loss}}) +
         chart("Accuracy (%)", model.run->history, 100,
               {{"training", kBlue, &Epoch::train_accuracy},
                {"test", kOrange, &Epoch::test_accuracy}}) +
         "</div>\n";
}

std::string matrix_cell(const ConfusionRow& row, std::size_t truth, std::size_t guess) {
  const std::int64_t count = row.count(guess);
  if (count == 0) return "<td>";
  const double share = static_cast<double>(count) / static_cast<double>(row.images);
  return fmt::format(R"html(<td style="background:rgba({},{:.2f})">{})html",
                     truth == guess ? "37,99,176" : "194,87,12", 0.55 * std::sqrt(share), count);
}

std::string confusion(const Report& report) {
  constexpr std::size_t kWidestMatrix = 100;
  const std::vector<std::string>& names = report.data.class_names;
  const std::vector<ConfusionRow> matrix =
      confusion_matrix(report.scores, report.data.test, names.size());
  const std::size_t columns = names.size() <= kWidestMatrix ? names.size() : 0;
  std::string html =
      "<h2>Confusion matrix</h2><p>Rows are the true classes, and columns the model's answers.</p>"
      "<div class=scroll><table><thead><tr><th class=name>class<th>images<th>accuracy";
  for (std::size_t guess = 0; guess < columns; ++guess) {
    html += fmt::format("<th{}><span>{}</span>", names[guess].size() > 3 ? " class=turned" : "",
                        escaped(names[guess]));
  }
  html += "<tbody>\n";
  for (std::size_t truth = 0; truth < names.size(); ++truth) {
    const ConfusionRow& row = matrix[truth];
    html += fmt::format("<tr><th class=name>{}<td>{}<td>{}", escaped(names[truth]), row.images,
                        row.images > 0 ? fmt::format("{:.1f}%", 100 * row.accuracy()) : "");
    for (std::size_t guess = 0; guess < columns; ++guess) html += matrix_cell(row, truth, guess);
    html += "\n";
  }
  html += "</table></div>\n";
  for (const Confusion& entry : commonest_confusions(matrix, columns > 0 ? 0 : 20)) {
    html += fmt::format("<div>{} taken for {}: {}</div>\n", escaped(names[entry.truth]),
                        escaped(names[entry.guess]), entry.images);
  }
  return html;
}

std::string mistakes(const Report& report) {
  const io::Images& images = report.data.test;
  const std::vector<Guess>& guesses = report.scores.guesses;
  std::vector<std::int64_t> wrong;
  for (std::int64_t i = 0; i < images.count(); ++i) {
    if (guesses[i].label != images.labels[i]) wrong.push_back(i);
  }
  std::ranges::stable_sort(wrong, std::greater(), [&](auto i) { return guesses[i].probability; });
  wrong.resize(std::min<std::size_t>(wrong.size(), 24));
  std::string html =
      fmt::format("<h2>Worst mistakes</h2><p>{}</p><div class=row>\n",
                  wrong.empty() ? "There are none."
                                : "The surest wrong answers, as the network saw the images.");
  for (const std::int64_t i : wrong) {
    const std::string truth = escaped(report.data.class_names[images.labels[i]]);
    const std::string file =
        images.files.empty() ? fmt::format("image {}", i + 1)
                             : io::Path(images.files[i]).lexically_relative(images.source).string();
    html += fmt::format(
        "<figure><img alt=\"{0}\" src=\"data:image/png;base64,{1}\"><figcaption><b>{0}</b> taken "
        "for <b>{2}</b> ({3:.0f}%)<br><small>{4}</small></figcaption></figure>\n",
        truth, base64(io::encode_png(io::ImageView::planar(images.image(i), images.shape))),
        escaped(report.data.class_names[guesses[i].label]), 100 * guesses[i].probability,
        escaped(file));
  }
  return html + "</div>\n";
}

std::string layer_table(const Report& report) {
  double total = 1e-9, longest = 1e-9;
  for (const Timings::Layer& layer : report.timings.layers) {
    total += layer.seconds.value_or(0);
    longest = std::max(longest, layer.seconds.value_or(0));
  }
  std::string html = fmt::format(
      "<h2>Time per layer</h2><p>{} A fused layer's time is in its neighbour's.</p>"
      "<div class=scroll><table><thead><tr><th class=name>layer<th class=name>type<th>output"
      "<th class=name>algorithm<th>ms<th>share<th><tbody>\n",
      report.timed_training ? "Forward and backward, over this training." : "Over these images.");
  for (const auto& [name, type, output, method, seconds] : report.timings.layers) {
    html += fmt::format("<tr><td class=name>{}<td class=name>{}<td>{}<td class=name>{}",
                        escaped(name), type, output, method);
    html += seconds
                ? fmt::format(
                      "<td>{:.1f}<td>{:.1f}%<td><div class=bar style=\"width:{:.1f}rem\"></div>\n",
                      1e3 * *seconds, 100 * *seconds / total, 14 * *seconds / longest)
                : "<td><td><td>\n";
  }
  return html + "</table></div>\n";
}

bool is_own_report(std::string_view file) {
  return file.starts_with(kOpening) &&
         file.find(" parameters, specconv ") != std::string_view::npos;
}

}  // namespace

std::unique_ptr<io::OutputFile> open_report(const std::string& path, const std::string& model,
                                            const std::vector<std::string>& inputs, bool force) {
  if (path.empty()) return nullptr;
  if (is_same_file(path, model)) {
    throw UsageError("--report names the model's own file; choose another name");
  }
  auto file = std::make_unique<io::OutputFile>(path);
  check_output({path, ".html", is_own_report}, inputs, force);
  return file;
}

std::string report_page(const Report& report) {
  const Scores& scores = report.scores;
  const io::Images& images = report.data.test;
  std::string title = escaped(report.model.description.name);
  std::string summary = "There were no test images.", details;
  if (images.count() > 0) {
    title += fmt::format(": {:.2f}% right", 100 * scores.accuracy());
    summary = fmt::format(
        "{} of {} {} from {}. Balanced accuracy {:.2f}%, loss {:.4f}.", scores.correct,
        images.count(),
        report.is_test ? "test images" : "images, which the model may have trained on,",
        escaped(images.source),
        100 * balanced_accuracy(confusion_matrix(scores, images, report.data.class_names.size())),
        scores.loss);
    details = confusion(report) + mistakes(report);
  }
  return fmt::format(
      "{0}<title>{1}</title><style>{2}</style>\n<h1>{1}</h1><p>{3} {4} parameters, specconv "
      "{5}.</p>\n{6}{7}{8}</html>\n",
      kOpening, title, kStyle, summary, report.timings.parameters, sc_version(),
      curves(report.model), details, layer_table(report));
}

}  // namespace specconv::cli
