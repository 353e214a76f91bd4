// Runs a walking policy file for one second, on the readings of a level robot at rest, and prints targets.
// It has none of the guards that a robot needs: see "What the graph does not check" in docs/policy-file.md.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: run_policy POLICY.onnx");
  Ort::Env env;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, argv[1], options);
  Ort::AllocatorWithDefaultOptions allocator;

  auto metadata = session.GetModelMetadata().LookupCustomMetadataMapAllocated("footwork", allocator);
  if (!metadata) throw std::runtime_error("this is not a footwork policy file");
  const auto info = nlohmann::json::parse(metadata.get());
  if (info.at("format") != 1 || !info.value("requires", nlohmann::json::array()).empty())
    throw std::runtime_error("this file needs a newer runtime");

  // A buffer of zeros for each input, and a tensor that looks into it. A state of zeros starts an episode.
  std::map<std::string, std::vector<float>> readings;
  std::vector<const char*> names;
  std::vector<Ort::Value> tensors;
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    auto shape = session.GetInputTypeInfo(i).GetTensorTypeAndShapeInfo().GetShape();
    if (shape.size() != 2) throw std::runtime_error("this example takes only inputs that are vectors");
    shape[0] = 1;  // one robot
    auto& [name, buffer] = *readings.emplace(session.GetInputNameAllocated(i, allocator).get(), shape[1]).first;
    names.push_back(name.c_str());
    tensors.push_back(Ort::Value::CreateTensor<float>(memory, buffer.data(), buffer.size(), shape.data(), 2));
  }
  const auto set = [&](const std::string& name, const std::vector<float>& values) {
    const auto found = readings.find(name);
    if (found == readings.end()) return;  // a file has only the inputs that it uses
    if (found->second.size() != values.size()) throw std::runtime_error(name + " has another size");
    std::copy(values.begin(), values.end(), found->second.begin());
  };

  const char* outputs[] = {"joint_target", "next_state"};
  const auto joints = info.at("joint_names").get<std::vector<std::string>>();
  std::vector<float> targets;
  for (int step = 0; step < 50; ++step) {  // on a robot, one step every info["control_dt"] seconds
    set("joint_pos", info.at("default_joint_pos").get<std::vector<float>>());  // in the order of `joints`
    set("imu_quat", {1, 0, 0, 0});                                             // w, x, y, z
    set("command", {0.5f, 0, 0});
    auto results = session.Run(Ort::RunOptions{}, names.data(), tensors.data(), tensors.size(), outputs, 2);
    const float *target = results[0].GetTensorData<float>(), *state = results[1].GetTensorData<float>();
    targets.assign(target, target + joints.size());
    std::copy_n(state, readings.at("state").size(), readings.at("state").begin());
  }
  for (size_t j = 0; j < joints.size(); ++j) std::printf("%s %.7f\n", joints[j].c_str(), targets[j]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
