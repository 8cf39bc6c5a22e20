// Plays a careless host to the simulated device, which must notice.
#include <gtest/gtest.h>

#include <array>

#include "base/abi_error.h"
#include "host/provider.h"
#include "host/registry.h"

namespace tenon::core {
namespace {

using Bytes = std::array<uint8_t, 4>;

// Calls the device's table directly. It is lazy, so nothing happens by chance.
class Host {
 public:
  explicit Host(const std::string& options = "") {
    AddPluginFolder(TEST_PLUGINS);
    provider_ = *Provider::Create(ParseProviderList("simulated:lazy=1" + options)->front());
    device = provider_->table().device;
    EXPECT_EQ(device->create_stream(device->state, &stream), nullptr);
    EXPECT_EQ(device->allocate(device->state, sizeof(Bytes), &memory), nullptr);
  }
  ~Host() {
    EXPECT_EQ(device->synchronize(device->state, stream), nullptr);
    device->release_stream(device->state, stream);
    device->free(device->state, memory);
  }

  // Returns the message of an error.
  std::string Copy(TenonCopyDirection direction, void* to, const void* from,
                   size_t size = sizeof(Bytes)) const {
    const Status status = FromError(device->copy(device->state, stream, direction, to, from, size));
    return status.ok() ? "" : status.message();
  }

  const TenonDevice* device;
  void* stream = nullptr;
  void* memory = nullptr;

 private:
  std::shared_ptr<const Provider> provider_;
};

void ExpectBreach(const std::string& message, const char* cause) {
  EXPECT_NE(message.find(std::string("breach: ") + cause), std::string::npos) << message;
}

TEST(SimulatedDevice, ATouchOfItsMemoryCrashes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(*static_cast<volatile char*>(Host().memory) = 1, "");
}

TEST(SimulatedDevice, AWaitCompletesTheWorkBeforeItAndNoMore) {
  const Host host;
  const TenonDevice& device = *host.device;
  const Bytes source = {1, 2, 3, 4};
  Bytes fresh = {};
  Bytes filled = {};
  void* event = nullptr;
  ASSERT_EQ(device.create_event(device.state, &event), nullptr);
  EXPECT_EQ(host.Copy(TENON_COPY_TO_HOST, &fresh, host.memory), "");
  EXPECT_EQ(device.record_event(device.state, host.stream, event), nullptr);
  EXPECT_EQ(host.Copy(TENON_COPY_TO_DEVICE, host.memory, &source), "");
  EXPECT_EQ(host.Copy(TENON_COPY_TO_HOST, &filled, host.memory), "");
  EXPECT_EQ(fresh, Bytes{});

  EXPECT_EQ(device.wait_for_event(device.state, event), nullptr);
  EXPECT_EQ(fresh, (Bytes{0xff, 0xff, 0xff, 0xff}));
  EXPECT_EQ(filled, Bytes{});
  EXPECT_EQ(device.synchronize(device.state, host.stream), nullptr);
  EXPECT_EQ(filled, source);
  device.release_event(device.state, event);
}

TEST(SimulatedDevice, RefusesAddressesThatBreakTheRules) {
  const Host host;
  const Host other(":device=1");
  Bytes bytes = {};
  void* freed = nullptr;
  ASSERT_EQ(host.device->allocate(host.device->state, 4, &freed), nullptr);
  host.device->free(host.device->state, freed);

  const auto download = [&](const void* from) {
    return host.Copy(TENON_COPY_TO_HOST, &bytes, from);
  };
  ExpectBreach(download(&bytes), "expected a device's address");
  ExpectBreach(download(static_cast<char*>(host.memory) + 1), "4 bytes at offset 1 do not fit");
  ExpectBreach(download(other.memory), "expected memory of device 0, found that of device 1");
  ExpectBreach(download(freed), "the address was freed");
  ExpectBreach(host.Copy(TENON_COPY_TO_HOST, host.memory, host.memory), "expected the host's");
  ExpectBreach(host.Copy(TENON_COPY_ON_DEVICE, host.memory, host.memory), "a copy overlaps");
  ExpectBreach(FromError(host.device->synchronize(host.device->state, other.stream)).message(),
               "expected a stream of device 0");
}

TEST(SimulatedDevice, ReportsLeaksAndWorkThatNobodyWaitedFor) {
  testing::internal::CaptureStderr();
  {
    Host host;
    const Bytes source = {};
    EXPECT_EQ(host.Copy(TENON_COPY_TO_DEVICE, host.memory, &source), "");
    host.device->release_stream(host.device->state, host.stream);
    EXPECT_EQ(host.device->create_stream(host.device->state, &host.stream), nullptr);
    EXPECT_EQ(host.device->allocate(host.device->state, 1, &host.memory), nullptr);
  }
  const std::string log = testing::internal::GetCapturedStderr();
  ExpectBreach(log, "a stream was released before its work was done");
  ExpectBreach(log, "leaked 1 allocations, 0 streams and 0 events");
}

}  // namespace
}  // namespace tenon::core
