// The module denoise_train._C; _C.pyi declares its interface. It is one translation unit, because
// parsing the headers of pybind11 and LibTorch dominates its compile time.

#include <pybind11/stl/filesystem.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <type_traits>

#include "checkpoint/checkpoint_store.h"
#include "config/layers.h"
#include "config/yaml_document.h"
#include "core/error.h"
#include "data/transforms/value_map.h"
#include "extension/module_engine.h"
#include "platform/files.h"
#include "platform/host_resources.h"

namespace denoise::extension {
namespace {

namespace py = pybind11;
using py::literals::operator""_a;

/// Forwards the libraries' messages to Python's `logging`. The GIL serializes the calls.
class PythonLogSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {  // NOLINT(*-identifier-naming)
    const py::gil_scoped_acquire gil;
    const py::object logger = py::module_::import("logging").attr("getLogger")("denoise_train");
    logger.attr(message.level >= spdlog::level::warn ? "warning" : "info")(
        std::string(message.payload.data(), message.payload.size()));
  }

  void flush_() override {}  // NOLINT(*-identifier-naming)
};

/// Runs Python's signal handlers, and throws their exception. Acquiring the GIL can block for
/// another thread's switch interval, so calls are rate-limited.
void check_python_signals() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next_check_time;
  if (Clock::now() < next_check_time) return;
  next_check_time = Clock::now() + std::chrono::milliseconds(100);
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

/// The keys of `model.layers`, including those at their defaults.
py::list list_layers(const graph::Graph& graph) {
  py::list layers;
  for (const graph::Node& node : std::span(graph.get_nodes()).subspan(1)) {
    py::list input_names;
    for (const int input_index : node.inputs) input_names.append(graph.get_node(input_index).name);
    const py::dict layer("type"_a = graph::get_type_name(node.op), "name"_a = node.name,
                         "from"_a = input_names);
    graph::visit_attributes(
        node.op, [&layer]<typename Field>(const graph::Attribute& attribute, const Field& field) {
          const py::str key(attribute.name);
          if constexpr (std::is_enum_v<Field>) {
            layer[key] = attribute.keywords[static_cast<size_t>(field)];
          } else if constexpr (std::is_same_v<Field, float>) {
            layer[key] = py::float_(py::str(fmt::format("{}", field)));  // 0.2, not 0.200000003
          } else {
            layer[key] = field;
          }
        });
    layers.append(layer);
  }
  return layers;
}

std::vector<int> list_channel_counts(const graph::Graph& graph) {
  std::vector<int> channel_counts(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    channel_counts[index] = graph.get_channel_count(index);
  }
  return channel_counts;
}

graph::Graph read_model_config(const std::filesystem::path& path) {
  const config::YamlDocument document(platform::read_file(path), path.string());
  const YAML::Node& root = document.get_root();
  if (!root.IsMap() || !root["model"] || !root["model"].IsMap() || !root["model"]["layers"]) {
    throw InputError("{} has no `model.layers`, expected a file from save_model", path.string());
  }
  return config::read_layers(document, root["model"]["layers"],
                             root["model"]["input_channel_count"].as<int>(1));
}

py::dict read_checkpoint(const std::filesystem::path& path, const py::function& read_weights) {
  py::object weights;
  const checkpoint::Checkpoint selected_checkpoint = checkpoint::find_checkpoint(
      path, checkpoint::CheckpointSelection::kBest, [&](const checkpoint::Checkpoint& candidate) {
        weights = read_weights(candidate.directory / checkpoint::kModelFile);
      });
  if (const auto& score = selected_checkpoint.score;
      !selected_checkpoint.is_named_directly && score && score->is_worse_than_input()) {
    spdlog::warn("{} is worse than its input: validation PSNR {:.2f} dB, input PSNR {:.2f} dB",
                 selected_checkpoint.directory.string(), score->val_psnr, score->input_psnr);
  }
  const data::ValueMap value_map(data::parse_value_range(selected_checkpoint.progress.value_range));
  return py::dict("weights"_a = weights, "settings_json"_a = selected_checkpoint.settings_json,
                  "value_range"_a = std::pair(value_map.denormalize(0), value_map.denormalize(1)),
                  "is_clipped"_a = value_map.is_hounsfield(),
                  "units"_a = selected_checkpoint.progress.domain.units);
}

void bind_engine(py::module_& module) {
  using ReleaseGil = py::call_guard<py::gil_scoped_release>;
  const py::class_<engine::ForwardContext> context_class(module, "ForwardContext");
  const auto create_engine = [](const graph::Graph& graph, const engine::NamedTensors& state,
                                const at::Tensor& gradient_buffer, int batch_size, int height,
                                int width, bool is_training, bool input_requires_grad,
                                bool use_bf16, bool is_deterministic, Bytes budget_bytes) {
    const py::gil_scoped_release no_gil;
    return std::make_unique<ModuleEngine>(
        graph, state, gradient_buffer,
        ModuleWorkload{batch_size, {height, width}, is_training, input_requires_grad},
        engine::EngineOptions{
            .precision = use_bf16 ? engine::Precision::kBf16 : engine::Precision::kFp32,
            .is_deterministic = is_deterministic,
            .memory_budget = budget_bytes,
            .check_interrupt = check_python_signals});
  };
  py::class_<ModuleEngine>(module, "Engine")
      .def(py::init(create_engine), "graph"_a, "state"_a, "gradient_buffer"_a, "batch_size"_a,
           "height"_a, "width"_a, "is_training"_a, "input_requires_grad"_a, "use_bf16"_a,
           "is_deterministic"_a, "budget_bytes"_a)
      .def("forward", &ModuleEngine::forward, ReleaseGil())
      .def("backward", &ModuleEngine::backward, ReleaseGil())
      .def("run_inference", &ModuleEngine::run_inference, ReleaseGil())
      .def("release_memory", &ModuleEngine::release_memory)
      .def("get_resident_bytes", &ModuleEngine::get_resident_bytes)
      .def("get_peak_bytes", &ModuleEngine::get_peak_bytes);
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("", std::make_shared<PythonLogSink>()));
  py::register_local_exception<InputError>(module, "InputError", PyExc_ValueError);
  py::register_local_exception<MemoryError>(module, "MemoryError", PyExc_MemoryError);

  py::class_<graph::Graph>(module, "Graph")
      .def(py::init(&config::parse_layers))
      .def("format_layers", &config::format_layers)
      .def("list_layers", &list_layers)
      .def("list_channel_counts", &list_channel_counts)
      .def("count_parameters", &graph::count_parameters)
      .def("check_extent", [](const graph::Graph& graph, int height, int width) {
        static_cast<void>(graph.infer_extents({height, width}));
      });
  bind_engine(module);
  module.def("read_model_config", &read_model_config);
  module.def("read_checkpoint", &read_checkpoint);
  module.def("parse_bytes", &parse_bytes);
  module.def("query_available_host_bytes", [] { return platform::query_available_host_bytes(); });
}

}  // namespace denoise::extension
