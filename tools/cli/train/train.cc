#include "tools/cli/train/train.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "compiler/driver/compile_options.h"
#include "compiler/driver/inputs/background.h"
#include "compiler/partition/wording.h"
#include "tools/cli/model_file.h"
#include "tools/cli/train/classes.h"
#include "tools/cli/train/course.h"

namespace partita::cli {
namespace {

using Options = std::vector<Option>;

struct Trainable {
  tasks::TaskKind kind;
  std::unique_ptr<Dataset> (*read)(Arguments&, const training::Context&);
  int64_t usualSteps;
  // Those of the kind that the data does not decide, and those for reading the data.
  Options options;
};

Options without(Options options, const std::vector<std::string>& names) {
  std::erase_if(options,
                [&](const Option& option) { return std::ranges::count(names, option.name) > 0; });
  return options;
}

Options joined(std::initializer_list<Options> lists) {
  Options all;
  for (const Options& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::vector<Trainable> trainables() {
  const Options labelled{
      {"--validation", "DATA", "Held-out data, laid out like the rest"},
      {"--validation-share", "S", "Or else the share of DATA to hold out; by default 0.1"},
      similarLabelsOption()};
  const Options images{backgroundOption()};
  const Options coco{{"--images", "DIR", "Where the images are, if not near the annotations"}};
  const Options csv{
      {"--label-column", "NAME", "By default label, activity or class; or else the file's folder"},
      {"--session-column", "NAME", "By default session or session_id; or else a file is a session"},
      {"--feature-columns", "LIST", "By default the other numbers, but no ids or clocks", true}};
  const Options styles{{"--style", "PATH", "An image of a style, or a folder of them", true}};

  const tasks::TaskKind detector = tasks::objectDetector();
  const tasks::TaskKind activity = tasks::activityClassifier();
  const tasks::TaskKind style = tasks::styleTransfer();
  const Options ofActivity =
      without(activity.options, {"--classes", "--features", "--feature-mean", "--feature-scale"});
  return {
      {tasks::drawingClassifier(), readDrawings, 1000, joined({labelled, images})},
      {detector, readScenes, 3000,
       joined({labelled, images, coco, without(detector.options, {"--classes"}),
               tasks::augmenterOptions()})},
      {activity, readSessions, 400, joined({labelled, csv, ofActivity})},
      {style, readPictures, 2000, joined({images, styles, without(style.options, {"--styles"})})}};
}

Trainable chosenIn(const Arguments& arguments) {
  const std::vector<Trainable> all = trainables();
  const std::string name = arguments.text("TASK");
  const auto chosen =
      std::ranges::find_if(all, [&](const Trainable& one) { return one.kind.name == name; });
  if (chosen == all.end()) {
    throw UsageError("TASK", name,
                     "drawing-classifier, object-detector, activity-classifier or style-transfer");
  }
  for (const Trainable& other : all) {
    for (const Option& option : other.options) {
      if (arguments.has(option.name) &&
          std::ranges::count(chosen->options, option.name, &Option::name) == 0) {
        throw UsageError(name, fmt::format("{}'s {}", other.kind.name, option.name),
                         "its own options");
      }
    }
  }
  return *chosen;
}

// Now, and not after the training.
void requireWritable(const std::filesystem::path& file) {
  std::error_code missing;
  const bool isFolder = std::filesystem::is_directory(file, missing);
  if (!isFolder && access(std::filesystem::absolute(file).parent_path().c_str(), W_OK) == 0) return;
  fail(ErrorCode::kInvalidArgument, "{}: cannot be written: {}", file.string(),
       std::strerror(isFolder ? EISDIR : errno));
}

int train(Arguments arguments) {
  const Trainable trainable = chosenIn(arguments);
  for (const char* option : {"--output", "--checkpoint", "--save-weights"}) {
    if (arguments.has(option)) requireWritable(arguments.text(option));
  }
  const training::Context context(parseCompileOptions(arguments, parseContextOptions(arguments)));
  const std::unique_ptr<Dataset> data = trainable.read(arguments, context);
  tasks::Task task(context, trainable.kind, arguments);
  const std::string score = runCourse(task, *data, arguments, trainable.usualSteps);

  const std::string output = arguments.text("--output");
  task.exportModel().save(output);
  if (arguments.has("--save-weights")) task.saveWeights(arguments.text("--save-weights"));
  if (!score.empty()) fmt::print("validation {}\n", score);
  fmt::print("wrote {}, {}\n", output,
             describeBytes(static_cast<int64_t>(std::filesystem::file_size(output))));
  return kSuccess;
}

}  // namespace

Command trainCommand() {
  const Options course{
      {"--epochs", "N", "By default, what suits the task and the amount of data"},
      {"--checkpoint", "FILE", "Where to save progress; by default ARTIFACT.checkpoint"},
      {"--resume", "", "Go on from that checkpoint"},
      {"--save-weights", "FILE", "Also write the weights, as safetensors"}};
  std::vector<OptionGroup> groups{
      {"Files",
       {{"TASK", "", "drawing-classifier, object-detector, activity-classifier or style-transfer",
         false, true},
        {"DATA", "", "A folder for each class, COCO JSON, CSV, or a folder of pictures", false,
         true},
        {"-o,--output", "ARTIFACT", "Where to write the trained model", false, true}}},
      {"Training", joined({course, without(tasks::trainingOptions(), {"--class-names"})})}};
  // An option that several tasks share is listed under the first.
  std::vector<std::string> listed;
  for (const Trainable& trainable : trainables()) {
    groups.push_back(
        {listed.empty() ? "Data" : trainable.kind.name, without(trainable.options, listed)});
    for (const Option& option : trainable.options) listed.push_back(option.name);
  }
  groups.push_back({"Compiling", tasks::contextOptions()});
  groups.push_back(machineOptions());
  return {"train", "Train a task model on your own data, and write it as an artifact", groups,
          train};
}

}  // namespace partita::cli
