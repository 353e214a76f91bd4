// A T1's end of the topics, made of the publishers, subscribers and messages of Booster's SDK. Its Python
// binding has only a controller's end, but its library has both, so this is linked against that library.
#include <atomic>
#include <condition_variable>
#include <mutex>

#include <booster/idl/b1/LowCmd.h>
#include <booster/idl/b1/LowState.h>
#include <booster/robot/b1/b1_api_const.hpp>
#include <booster/robot/b1/b1_loco_client.hpp>
#include <booster/robot/channel/channel_publisher.hpp>
#include <booster/robot/channel/channel_subscriber.hpp>

using namespace booster::robot;
using namespace booster_interface::msg;
using namespace booster_msgs::msg;

namespace {
ChannelPublisher<LowState>* states;
ChannelPublisher<RpcRespMsg>* responses;
std::atomic<RobotMode> mode{RobotMode::kPrepare};
std::mutex mutex;
std::condition_variable arrived;
std::vector<MotorCmd> motors;

void hear(const void* data) {
  auto& command = *static_cast<const LowCmd*>(data);
  std::lock_guard<std::mutex> lock(mutex);
  if (command.cmd_type() == SERIAL && command.motor_cmd().size() == b1::kJointCnt) motors = command.motor_cmd();
  arrived.notify_one();
}

void answer(const void* data) {
  auto& request = *static_cast<const RpcReqMsg*>(data);
  auto json = nlohmann::json::parse(request.header());
  RequestHeader header;
  header.FromJson(json);
  RpcRespMsg response;
  if (header.GetApiId() == int(b1::LocoApiId::kChangeMode)) {
    b1::ChangeModeParameter parameter;
    json = nlohmann::json::parse(request.body());
    parameter.FromJson(json);
    mode = parameter.mode_;
  } else if (header.GetApiId() == int(b1::LocoApiId::kGetMode)) {
    b1::GetModeResponse body;
    body.mode_ = mode;
    response.body(body.ToJson().dump());
  }
  response.uuid(request.uuid());
  response.header(ResponseHeader(0).ToJson().dump());
  responses->Write(&response);
}
}  // namespace

extern "C" {
void start() {
  (states = new ChannelPublisher<LowState>(b1::kTopicLowState))->InitChannel();
  (responses = new ChannelPublisher<RpcRespMsg>("rt/LocoApiTopicResp", true))->InitChannel();
  (new ChannelSubscriber<LowCmd>(b1::kTopicJointCtrl, hear))->InitChannel();
  (new ChannelSubscriber<RpcReqMsg>("rt/LocoApiTopicReq", answer, true))->InitChannel();
}

int present_mode() { return int(mode.load()); }

// Rows of rpy, gyro and acc; rows of q, dq and tau_est; and what goes into the first motor's reserve.
void publish(const float* imu, const float* joints, const uint32_t* mark) {
  LowState state;
  state.imu_state().rpy({imu[0], imu[1], imu[2]});
  state.imu_state().gyro({imu[3], imu[4], imu[5]});
  state.imu_state().acc({imu[6], imu[7], imu[8]});
  for (size_t i = 0; i < b1::kJointCnt; ++i, joints += 3) {
    MotorState motor;
    motor.q(joints[0]), motor.dq(joints[1]), motor.tau_est(joints[2]), motor.temperature(30 + i);
    state.motor_state_serial().push_back(motor);
    state.motor_state_parallel().emplace_back();
  }
  state.motor_state_parallel()[0].reserve({mark[0], mark[1]});
  states->Write(&state);
}

// Gives rows of q, dq, tau, kp and kd.
bool take(float* rows, double timeout_s) {
  std::unique_lock<std::mutex> lock(mutex);
  if (!arrived.wait_for(lock, std::chrono::duration<double>(timeout_s), [] { return !motors.empty(); })) return false;
  for (auto& x : motors)
    for (float value : {x.q(), x.dq(), x.tau(), x.kp(), x.kd()}) *rows++ = value;
  motors.clear();
  return true;
}
}
