// A Fast DDS participant on loopback, set up as rmw_fastrtps does for localhost-only discovery.
// It passes serialized messages through, so that the test supplies the bytes. One order on each input line:
//   pub TOPIC TYPE QOS, sub TOPIC TYPE QOS, or send TOPIC TYPE HEX. QOS is reliable, best_effort or latched.
// Each message that it receives is an output line: TOPIC HEX.
#include <cstring>
#include <fastdds/dds/domain/DomainParticipant.hpp>
#include <fastdds/dds/domain/DomainParticipantFactory.hpp>
#include <fastdds/dds/publisher/DataWriter.hpp>
#include <fastdds/dds/publisher/Publisher.hpp>
#include <fastdds/dds/subscriber/DataReader.hpp>
#include <fastdds/dds/subscriber/DataReaderListener.hpp>
#include <fastdds/dds/subscriber/SampleInfo.hpp>
#include <fastdds/dds/subscriber/Subscriber.hpp>
#include <fastdds/rtps/transport/UDPv4TransportDescriptor.h>
#include <fastrtps/utils/IPLocator.h>
#include <iostream>

using namespace eprosima::fastdds::dds;
namespace rtps = eprosima::fastrtps::rtps;

struct Bytes : TopicDataType {
  explicit Bytes(const std::string& name) {
    setName(name.c_str());
    m_typeSize = 1 << 14;
    m_isGetKeyDefined = false;
    auto_fill_type_object(false);
    auto_fill_type_information(false);
  }
  bool serialize(void* data, rtps::SerializedPayload_t* payload) override {
    auto& bytes = *static_cast<std::string*>(data);
    std::memcpy(payload->data, bytes.data(), payload->length = bytes.size());
    payload->encapsulation = CDR_LE;
    return true;
  }
  bool deserialize(rtps::SerializedPayload_t* payload, void* data) override {
    static_cast<std::string*>(data)->assign(reinterpret_cast<char*>(payload->data), payload->length);
    return true;
  }
  std::function<uint32_t()> getSerializedSizeProvider(void*) override { return [] { return 1 << 14; }; }
  void* createData() override { return new std::string; }
  void deleteData(void* data) override { delete static_cast<std::string*>(data); }
  bool getKey(void*, rtps::InstanceHandle_t*, bool) override { return false; }
};

struct Printer : DataReaderListener {
  std::mutex mutex;
  rtps::SampleIdentity request;
  void on_data_available(DataReader* reader) override {
    std::string bytes, topic = reader->get_topicdescription()->get_name();
    SampleInfo info;
    while (reader->take_next_sample(&bytes, &info) == ReturnCode_t::RETCODE_OK) {
      if (!info.valid_data) continue;
      std::lock_guard<std::mutex> lock(mutex);
      if (topic.rfind("rq/", 0) == 0) request = info.sample_identity;
      std::printf("%s ", topic.c_str());
      for (unsigned char byte : bytes) std::printf("%02x", byte);
      std::puts("");
      std::fflush(stdout);
    }
  }
};

template <class Qos>
Qos with(Qos qos, const std::string& kind) {
  qos.reliability().kind = kind == "best_effort" ? BEST_EFFORT_RELIABILITY_QOS : RELIABLE_RELIABILITY_QOS;
  qos.durability().kind = kind == "latched" ? TRANSIENT_LOCAL_DURABILITY_QOS : VOLATILE_DURABILITY_QOS;
  qos.history().depth = 10;
  qos.data_sharing().off();
  return qos;
}

int main(int, char** argv) {
  auto udp = std::make_shared<eprosima::fastdds::rtps::UDPv4TransportDescriptor>();
  udp->interfaceWhiteList = {"127.0.0.1"};
  udp->maxInitialPeersRange = 32;
  rtps::Locator_t localhost;
  rtps::IPLocator::setIPv4(localhost, "127.0.0.1");
  DomainParticipantQos qos;
  qos.transport().use_builtin_transports = false;
  qos.transport().user_transports = {udp};
  qos.wire_protocol().builtin.metatrafficUnicastLocatorList.push_back(rtps::Locator_t());  // and so no multicast
  qos.wire_protocol().builtin.initialPeersList.push_back(localhost);
  auto node = DomainParticipantFactory::get_instance()->create_participant(std::stoi(argv[1]), qos);
  auto publisher = node->create_publisher(PUBLISHER_QOS_DEFAULT);
  auto subscriber = node->create_subscriber(SUBSCRIBER_QOS_DEFAULT);
  std::map<std::string, DataWriter*> writers;
  Printer printer;
  for (std::string order, name, type, last; std::cin >> order >> name >> type >> last;) {
    if (order == "send") {
      std::string bytes;
      for (size_t i = 0; i < last.size(); i += 2) bytes += char(std::stoi(last.substr(i, 2), nullptr, 16));
      rtps::WriteParams params;
      if (name.rfind("rr/", 0) == 0) {  // a reply names its request, outside the message
        std::lock_guard<std::mutex> lock(printer.mutex);
        params.related_sample_identity(printer.request);
      }
      writers.at(name)->write(&bytes, params);
      continue;
    }
    if (node->find_type(type).empty()) TypeSupport(new Bytes(type)).register_type(node);
    auto topic = node->create_topic(name, type, TOPIC_QOS_DEFAULT);
    if (order == "pub") writers[name] = publisher->create_datawriter(topic, with(DATAWRITER_QOS_DEFAULT, last));
    if (order == "sub") subscriber->create_datareader(topic, with(DATAREADER_QOS_DEFAULT, last), &printer);
  }
  node->delete_contained_entities();
  DomainParticipantFactory::get_instance()->delete_participant(node);
}
