// A participant on Debian's Fast DDS 2.9, whose discovery is that of ROS 2 Humble's 2.6.
// Like a ROS node, it takes its profile from the environment. Usage: old_fast_dds OUT IN.
// It keeps publishing on the topic OUT, and writes a line to standard error for each message on IN.
#include <chrono>
#include <cstring>
#include <iostream>
#include <thread>

#include <fastdds/dds/domain/DomainParticipant.hpp>
#include <fastdds/dds/domain/DomainParticipantFactory.hpp>
#include <fastdds/dds/publisher/DataWriter.hpp>
#include <fastdds/dds/publisher/Publisher.hpp>
#include <fastdds/dds/subscriber/DataReader.hpp>
#include <fastdds/dds/subscriber/SampleInfo.hpp>
#include <fastdds/dds/subscriber/Subscriber.hpp>

using namespace eprosima::fastdds::dds;
using eprosima::fastrtps::rtps::SerializedPayload_t;

struct Tick : TopicDataType {  // a message with no content
    Tick() { setName("Tick"), m_typeSize = 8, m_isGetKeyDefined = false; }
    bool serialize(void*, SerializedPayload_t* payload) override {
        std::memset(payload->data, 0, payload->length = 8);
        return true;
    }
    bool deserialize(SerializedPayload_t*, void*) override { return true; }
    std::function<uint32_t()> getSerializedSizeProvider(void*) override { return [] { return 8u; }; }
    void* createData() override { return new char; }
    void deleteData(void* data) override { delete static_cast<char*>(data); }
    bool getKey(void*, eprosima::fastrtps::rtps::InstanceHandle_t*, bool) override { return false; }
};

int main(int, char** names) {
    auto factory = DomainParticipantFactory::get_instance();
    factory->load_profiles();
    auto participant = factory->create_participant(0, factory->get_default_participant_qos());
    TypeSupport(new Tick).register_type(participant);
    auto topic = [&](char* name) { return participant->create_topic(name, "Tick", TOPIC_QOS_DEFAULT); };
    auto writing = DATAWRITER_QOS_DEFAULT;
    writing.data_sharing().off();  // as in ROS
    auto writer = participant->create_publisher(PUBLISHER_QOS_DEFAULT)
                      ->create_datawriter(topic(names[1]), writing);
    auto reader = participant->create_subscriber(SUBSCRIBER_QOS_DEFAULT)
                      ->create_datareader(topic(names[2]), DATAREADER_QOS_DEFAULT);
    std::cerr << "ready" << std::endl;
    for (char tick;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
        writer->write(&tick);
        SampleInfo info;
        while (reader->take_next_sample(&tick, &info) == ReturnCode_t::RETCODE_OK)
            if (info.valid_data) std::cerr << "heard" << std::endl;
    }
}
