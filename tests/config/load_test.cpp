#include "config/load.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "config/embedded_configs.h"
#include "config/json_settings.h"
#include "config/keys.h"
#include "config/layers.h"
#include "config/yaml_writer.h"
#include "core/error.h"
#include "graph/boundary_layers.h"
#include "platform/files.h"
#include "support/temporary_directory.h"

namespace denoise::config {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;

class LoadSettings : public testing::Test {
 protected:
  Settings load_yaml(const std::string& yaml, const std::vector<std::string>& overrides = {}) {
    platform::write_file_atomically(directory / "custom.yaml", yaml);
    return load_settings(directory / "custom.yaml", overrides);
  }

  std::string get_error_message(const std::string& yaml,
                                const std::vector<std::string>& overrides = {}) {
    try {
      load_yaml(yaml, overrides);
    } catch (const InputError& error) {
      return error.what();
    }
    return "no error";
  }

  TemporaryDirectory directory;
};

TEST_F(LoadSettings, AppliesDefaultsThenFileThenOverrides) {
  const Settings settings = load_yaml("train: {epochs: 7, batch_size: 3}\noptimizer.adam.lr: 3e-4",
                                      {"train.epochs=9", "optimizer.sgd={momentum: .5}"});
  EXPECT_EQ(settings.train.epoch_count, 9);
  EXPECT_EQ(settings.train.batch_size, 3);
  EXPECT_EQ(settings.optimizer.adam.learning_rate, 3e-4);
  EXPECT_EQ(settings.optimizer.sgd.momentum, 0.5);
  EXPECT_EQ(settings.optimizer.sgd.learning_rate, Settings{}.optimizer.sgd.learning_rate);
  EXPECT_EQ(settings.output_directory, fs::current_path() / "runs/custom");
}

TEST_F(LoadSettings, AcceptsAllLineBreaksAndUnicodeEncodings) {
  const auto format_config = [](const char* line_break) {
    return fmt::format("# run{0}train:{0}  epochs: 7 # short{0}output: /runs/a b{0}", line_break);
  };
  std::string utf16_text = "\xFF\xFE";
  for (const char character : format_config("\r\n")) utf16_text += {character, '\0'};
  for (const std::string& text : {format_config("\r"), format_config("\r\r\n"), utf16_text,
                                  "\xEF\xBB\xBF" + format_config("\r\n")}) {
    const Settings settings = load_yaml(text);
    EXPECT_EQ(settings.train.epoch_count, 7);
    EXPECT_EQ(settings.output_directory, "/runs/a b");
  }
}

TEST_F(LoadSettings, DiagnosesEditorArtifactsAndWindowsPaths) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"```yaml\nseed: 1\n```", "line 1 is a Markdown code fence"},
      {"train:\n  epochs: 1\n\tloss: l1", "line 3 is indented with a tab"},
      {"data:\n  path:\u00a0/set\n  patch: 8", "line 2 contains a non-breaking space"},
      {R"(output: "C:\Users\me")", "line 1 has a backslash"},
      {R"(output: "D:\runs")", "Windows path"},
      {R"(output: C:\runs)", "Windows path"},
      {"data.cache: D:/cache", "Windows path"},
      {R"(data.path: \\server\share)", "Windows path"},
      {"output: \u201cruns/a\u201d", "typographic quotes"},
      {std::string(64, '\0'), "only zero bytes"}};
  for (const auto& [yaml, expected] : cases) {
    EXPECT_THAT(get_error_message(yaml), HasSubstr(expected));
  }
  EXPECT_THAT(get_error_message("", {R"(output=C:\runs)"}), HasSubstr("/mnt/c/"));
  EXPECT_EQ(load_yaml("data.inputs: pairs.h5:/low").data.inputs_path.filename(), "low");
}

TEST_F(LoadSettings, AcceptsAlternativeValueSpellings) {
  const Settings settings = load_yaml(
      "\xEF\xBB\xBF---\r\nmemory:\r\n  budget: 8 GB\r\ndata: {cache: false, augment: No}\r\n"
      "train: {epochs: 1e2, loss: L1, max_minutes: ~}\r\nfbp:\r\ndevice: CUDA:1\r\n");
  EXPECT_EQ(settings.engine.memory_budget, 8'000'000'000);
  EXPECT_FALSE(settings.data.cache_directory);
  EXPECT_FALSE(settings.data.augment);
  EXPECT_EQ(settings.train.epoch_count, 100);
  EXPECT_EQ(settings.engine.loss, engine::Loss::kL1);
  EXPECT_EQ(settings.engine.device, "cuda:1");
}

TEST_F(LoadSettings, LossWeightsRoundTripThroughYamlAndOverrides) {
  const Settings settings = load_yaml("train:\n  loss:\n    l1: 1\n    ssim: 0.1\n");
  const engine::Loss expected{.l1_weight = 1, .ssim_weight = 0.1};
  EXPECT_EQ(settings.engine.loss, expected);
  EXPECT_THAT(to_yaml(settings), HasSubstr("loss: {l1: 1, ssim: 0.1}\n"));
  EXPECT_EQ(load_yaml("", {"train.loss={ssim: 0.1, l1: 1}"}).engine.loss, expected);
  for (const char* text : {"l2", "{}", "{l1: 0}", "{l1: -1, mse: 2}", "{l3: 1}", "[l1]"}) {
    EXPECT_THAT(get_error_message(std::string("train.loss: ") + text),
                HasSubstr("expected mse, l1, charbonnier, ssim or a mapping"))
        << text;
  }
}

TEST_F(LoadSettings, AdaptsEveryPresetToAdjacentRgbSlices) {
  for (const std::string& name : list_preset_names()) {
    SCOPED_TRACE(name);
    const Settings settings = load_yaml(
        "model.name: " + name, {"model.input_channel_count=15", "data.adjacent_slice_count=2"});
    EXPECT_EQ(settings.model.name, name);
    EXPECT_EQ(settings.model.graph.get_input_channel_count(), 15);
    EXPECT_EQ(settings.model.graph.get_output_channel_count(), 3);
    EXPECT_EQ(graph::find_boundary_layers(settings.model.graph).is_residual,
              graph::find_boundary_layers(load_preset(name)).is_residual);
    EXPECT_EQ(load_yaml("model.name: " + name).model.graph, load_preset(name));
  }
}

TEST_F(LoadSettings, BuildsCustomLayersAfterAllOverrides) {
  const std::string yaml =
      "model.layers: [{type: conv, name: f, channels: 2, kernel: 3}, {type: add, from: [input, "
      "f]}]";
  EXPECT_EQ(load_yaml(yaml, {"model.input_channel_count=2"}).data.target_channel_count, 2);
  EXPECT_THAT(get_error_message(yaml, {"data.adjacent_slice_count=1"}),
              HasSubstr("start: 1, length: 1}` selects the center slice"));
  EXPECT_THAT(
      get_error_message(yaml, {"data.adjacent_slice_count=1", "model.input_channel_count=2"}),
      HasSubstr("is 2, expected auto or a multiple of 3"));
}

TEST_F(LoadSettings, ResolvesPathsAgainstConfigOrWorkingDirectory) {
  const Settings settings =
      load_yaml("data: {path: données/, cache: ~/fbp}", {"output=run #2: a=b"});
  EXPECT_EQ(settings.data.lodopab_directory, directory / "données");
  EXPECT_EQ(settings.data.cache_directory, fs::path(std::getenv("HOME")) / "fbp");
  EXPECT_EQ(settings.output_directory, fs::current_path() / "run #2: a=b");
  EXPECT_EQ(load_settings("classic.yaml").output_directory, fs::current_path() / "runs/classic");
}

TEST_F(LoadSettings, ErrorsContainLocationAndExpectedValue) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\ntrain:\n  batchsize: 4",
       ":3: unknown key `train.batchsize`; did you mean `train.batch_size`?"},
      {"epochs: 4", ":1: unknown key `epochs`; did you mean `train.epochs`?"},
      {"optimiser: {switch_at: 1}", "did you mean `optimizer`?"},
      {"train.epochs: 2.5", ":1: `train.epochs` is `2.5`, expected an integer from 1 to 1000000"},
      {"train.epochs:", "is `null`, expected"},
      {"train.epochs: [1]", "is `a list`, expected"},
      {"optimizer.switch_at: 80", "expected a number from 0 to 1"},
      {"optimizer.switch_at: 0,8", "is `0,8`, expected"},
      {"optimizer.adam.lr: nan", "is `nan`, expected"},
      {"memory.budget: 8", "expected a size such as 8GiB or auto"},
      {"fbp.ramp: ram-lak", "expected exact or odl"},
      {"model.name: resnet", "expected dilated, dilated-classic"},
      {"device: gpu", "expected auto, cpu, cuda or cuda:N"},
      {"train: 5", ":1: `train` is a scalar, expected `key: value` pairs"},
      {"seed: 1\nseed: 2", ":2: duplicate key `seed`"},
      {"train: {epochs: 1}\ntrain.epochs: 2", ":2: duplicate key `train.epochs`"},
      {"seed: 1\n---\nseed: 2", ":3: a second YAML document"},
      {"train: {epochs: 1", "invalid YAML"},
      {std::string(kMaxConfigBytes + 1, '#'), "expected at most 1048576 for a config"},
  };
  for (const auto& [yaml, expected] : cases) {
    EXPECT_THAT(get_error_message(yaml), HasSubstr(expected));
  }
  EXPECT_THAT(get_error_message("", {"train.epochs"}), HasSubstr("expected KEY=VALUE"));
  EXPECT_THAT(get_error_message("", {"sead=1"}),
              HasSubstr("--set: unknown key `sead`; did you mean `seed`?"));
  EXPECT_THROW(load_settings("no-such.yaml"), InputError);
}

TEST_F(LoadSettings, RejectsInvalidLayerWithLineNumber) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{type: conv, channels: 1, kernel: 3, dilatoin: 2}", "did you mean `dilation`?"},
      {"{type: conv, channels: 1}", "`kernel` is missing from a `conv` layer"},
      {"{type: conv, channels: 1, kernel: 99}", "from 1 to 31"},
      {"{type: relu, slope: 0.1}", "unknown key `slope` in a `relu` layer"},
      {"{type: add, from: [input, frist]}", "did you mean `first`?"},
      {"{type: add, from: [input, first]}", "inputs have 1 and 8 channels"},
      {"{type: pool}", "`type` is `pool`, expected add, avg_pool"},
  };
  for (const auto& [layer, expected] : cases) {
    const std::string yaml =
        "model:\n  layers:\n  - {type: conv, name: first, channels: 8, kernel: 3}\n  - " + layer;
    EXPECT_THAT(get_error_message(yaml),
                testing::AllOf(HasSubstr("custom.yaml:4: "), HasSubstr(expected)));
  }
}

TEST_F(LoadSettings, LayersOverrideNameInSameFileButNotLaterName) {
  const std::string yaml = "model: {layers: [{type: conv, channels: 1, kernel: 3}], name: other}";
  EXPECT_EQ(load_yaml(yaml).model.name, "custom");
  EXPECT_EQ(std::get<graph::ops::Conv>(load_yaml(yaml).model.graph.get_node(1).op).padding, 1);
  EXPECT_EQ(load_yaml(yaml, {"model.name=unet"}).model.graph, load_preset("unet"));
}

TEST_F(LoadSettings, YamlAndJsonRoundTripsPreserveSettings) {
  for (const auto& [name, text] : get_embedded_configs()) {
    const Settings settings = load_settings(
        name, {"output=a: b #c", "memory.budget=1.1GB", "optimizer.adam.lr=0.1234567890123"});
    EXPECT_THAT(list_changes(settings, load_yaml(to_yaml(settings))), IsEmpty()) << name;
    EXPECT_THAT(list_changes(settings, load_checkpoint_settings({"", to_json(settings), {}})),
                IsEmpty())
        << name;
  }
}

TEST(BuiltinConfigs, LodopabConfigEqualsDefaults) {
  EXPECT_THAT(list_changes(load_settings({}), load_settings("lodopab", {"data.path=null"})),
              IsEmpty());
}

TEST(BuiltinConfigs, PresetsHavePublishedSizes) {
  EXPECT_EQ(graph::count_parameters(load_preset("dilated")), 948'705);
  const graph::Graph classic_graph = load_preset("dilated-classic");
  EXPECT_EQ(graph::count_parameters(classic_graph), 948'705);
  const std::vector<Extent> extents = classic_graph.infer_extents({362, 362});
  std::vector<int> conv_widths;
  for (int node_index = 0; node_index < classic_graph.size(); ++node_index) {
    if (classic_graph.get_node(node_index).has_type<graph::ops::Conv>()) {
      conv_widths.push_back(extents[node_index].width);
    }
  }
  EXPECT_THAT(conv_widths, testing::ElementsAre(360, 356, 350, 342, 356, 360, 362));
}

// Checkpoints store this text, and output provenance contains its hash.
TEST(FormatLayers, WritesReleasedAttributesInFixedOrder) {
  const graph::Graph graph = parse_layers(
      "[{type: conv, kernel: 5, channels: 1, padding: same}, {type: leaky_relu, slope: 0.2},"
      " {type: upsample, factor: 1}, {type: add, name: sum, from: [input, upsample_3]}]",
      "test");
  EXPECT_EQ(format_layers(graph),
            "- {type: conv, name: conv_1, channels: 1, kernel: 5, stride: 1, dilation: 1, "
            "padding: 2, bias: true}\n"
            "- {type: leaky_relu, name: leaky_relu_2, slope: 0.2}\n"
            "- {type: upsample, name: upsample_3, factor: 1}\n"
            "- {type: add, name: sum, from: [input, upsample_3]}");
}

}  // namespace
}  // namespace denoise::config
