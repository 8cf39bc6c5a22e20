#include "doctor/advice.h"

#include <algorithm>

#include "doctor/paths.h"
#include "error.h"

namespace tenon::cli {
namespace {

struct Advice {
  std::string_view signs;  // Alternatives, separated by '|'.
  std::string_view fix;
};

constexpr std::string_view kNvidiaDriver =
    "install NVIDIA's driver, and see that `nvidia-smi` lists the GPU. A container gets the driver "
    "from its host: start it with `--gpus all`";

// By the start of a library's name. {} is the version at the end of that name.
constexpr Advice kForLibraries[] = {
    {"libopenvino",
     "install OpenVINO {}: `pip install openvino` puts its libraries in "
     "site-packages/openvino/libs, "
     "and Intel's archive has setupvars.sh"},
    {"libtbb", "install oneTBB, which comes with OpenVINO, and in Debian's package libtbb12"},
    {"libOpenCL.|libze_loader.",
     "install the GPU's compute driver with its OpenCL or Level Zero loader"},
    {"libcuda.|libnvidia-", kNvidiaDriver},
    {"libcudart.|libcublas|libnvrtc.|libnvJitLink.",
     "install the runtime libraries of CUDA {}, from NVIDIA's toolkit or its pip packages. Another "
     "major version will not do"},
    {"libcufft.|libcurand.|libcusolver.|libcusparse.",
     "install the libraries of the CUDA release that the plugin was built with, from NVIDIA's "
     "toolkit or its pip packages"},
    {"libcudnn",
     "install cuDNN {}, in its build for the plugin's version of CUDA. The CUDA toolkit does not "
     "include it, and another major version will not do"},
    {"libnvinfer|libnvonnxparser.",
     "install TensorRT {}, in its build for the plugin's version of CUDA"},
    {"libamdhip64.|libhsa-runtime64.|libhipblas|libhiprtc.|librocblas.|libMIOpen.|libmigraphx",
     "install the release of ROCm that the plugin was built with. Its libraries are in "
     "/opt/rocm/lib"},
    {"libdnnl.", "install oneDNN {}: on Debian and Ubuntu, `apt install libdnnl-dev` brings it"},
};

// By a part of an error's message: the loader's, or one that a provider passes on from its vendor.
constexpr Advice kForMessages[] = {
    {"is cut short", "copy or download the file again"},
    {"expected a library for", "install the plugin's build for this processor"},
    {"expected a shared library|not a Tenon plugin",
     "remove it, or put the real plugin in its place"},
    {"broken link", "point the link at the plugin, or remove it"},
    {"cannot read it: No such file", "check the path"},
    {"cannot read it", "let this user read the file"},
    {"of the plugin ABI", "upgrade Tenon, or install a release of the plugin that is as old as it"},
    {"name its file", "rename the file"},
    {"undefined symbol",
     "a library that it uses is not the release that it was built with: install that one, or "
     "rebuild the plugin"},
    {"failed to map segment", "move the file to a file system that is not mounted noexec"},
    {"unknown option|option \"", "if TENON_PROVIDERS gives that option, correct it there"},
    {"NVIDIA driver is too old|CUDA driver version is insufficient",
     "upgrade NVIDIA's driver, until the CUDA version that `nvidia-smi` shows reaches the "
     "plugin's"},
    {"is the toolkit's stub",
     "take the toolkit's stubs folder out of LD_LIBRARY_PATH, so that the real driver is found"},
    {"no NVIDIA driver", kNvidiaDriver},
    {"NVIDIA driver finds no GPU|no CUDA-capable device",
     "see that `nvidia-smi` lists the GPU, and that CUDA_VISIBLE_DEVICES does not hide it. Start a "
     "container with `--gpus all`"},
    {"NVIDIA driver does not start",
     "see what `nvidia-smi` says. After an upgrade of the driver, restart the machine"},
    {"built without cuDNN", "to use cuDNN, rebuild the plugin with TENON_CUDNN_INCLUDE_DIR set"},
    {"cuDNN is missing",
     "install that cuDNN, from NVIDIA's archive or its pip package, and put its folder in "
     "LD_LIBRARY_PATH. The CUDA toolkit does not include it"},
    {"cuDNN does not match",
     "install the expected build of cuDNN, and put its folder first in LD_LIBRARY_PATH"},
    {"cuBLASLt is missing|cuBLASLt does not match",
     "install cuBLAS for the plugin's version of CUDA, from NVIDIA's toolkit or its pip package, "
     "and put its folder first in LD_LIBRARY_PATH"},
    {"TensorRT does not match",
     "install the release of TensorRT that the plugin was built with, or rebuild the plugin"},
    {"memory_limit is reached", "raise the provider's memory_limit, or use smaller inputs"},
    {"GPU is out of memory",
     "end other programs that hold the GPU's memory, choose another with the option device, or use "
     "smaller inputs"},
    {"no kernel image is available|hipErrorNoBinaryForGpu|hipErrorInvalidDeviceFunction",
     "build the plugin for this GPU: see TENON_CUDA_ARCHITECTURES and TENON_ROCM_ARCHITECTURES"},
    {"there is no AMD driver",
     "install and load the amdgpu driver. Start a container with `--device /dev/kfd --device "
     "/dev/dri`"},
    {"may not use the AMD driver",
     "add this user to the groups render and video, and log in again"},
    {"AMD driver finds no GPU|AMD driver does not start|no ROCm-capable device",
     "see that `rocminfo` lists the GPU, and that HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES do "
     "not hide it"},
};

template <class Test>
std::string_view Look(std::span<const Advice> table, const Test& applies) {
  for (const Advice& advice : table) {
    if (std::ranges::any_of(Split(advice.signs, "|"), applies)) return advice.fix;
  }
  return {};
}

std::string FixForMessage(const std::string& message) {
  return std::string(Look(kForMessages, [&](const std::string& sign) {
    return message.find(sign) != std::string::npos;
  }));
}

// "9" for libcudnn.so.9. OpenVINO writes 2025.4.1 as 2541.
std::string VersionOf(const std::string& library) {
  const size_t suffix = library.find(".so.");
  if (suffix == std::string::npos) return "(the release that the plugin was built with)";
  std::string version = library.substr(suffix + 4);
  if (!library.starts_with("libopenvino") || version.size() != 4) return version;
  return fmt::format("20{}.{}.{}", version.substr(0, 2), version[2], version[3]);
}

std::string FixForLibrary(const LibraryFault& fault) {
  using enum LibraryFault::Kind;
  if (fault.kind == kDamaged)
    return fmt::format("install {} again, for this processor", fault.path);
  if (fault.kind == kWrongVersion) {
    if (fault.versions[0].starts_with("GLIBC") || fault.versions[0].starts_with("CXXABI")) {
      return "it was built for a newer system: install a build for this one, or rebuild it here";
    }
    return fmt::format(
        "install a release of {} that has {}, or put a folder with one first in "
        "LD_LIBRARY_PATH",
        fault.name, Join(fault.versions));
  }
  // The toolkit's stubs are for linking, and run nothing.
  for (const std::string& copy : fault.copies) {
    if (FileNameOf(FolderOf(copy)) == "stubs") continue;
    return fmt::format("add {} to LD_LIBRARY_PATH", FolderOf(copy));
  }
  const std::string_view known =
      Look(kForLibraries, [&](const std::string& sign) { return fault.name.starts_with(sign); });
  if (known.empty()) return fmt::format("install the package that has {}", fault.name);
  return fmt::format(fmt::runtime(known), VersionOf(fault.name));
}

std::string ReportIt(const Probe& plugin) {
  return fmt::format("upgrade or remove it, and send this report to the authors of {}",
                     plugin.name);
}

}  // namespace

std::vector<std::string> FixesForUnavailable(const Probe& plugin,
                                             std::span<const LibraryFault> libraries) {
  std::vector<std::string> fixes;
  const auto add = [&](const std::string& fix) {
    if (!fix.empty() && std::ranges::count(fixes, fix) == 0) fixes.push_back(fix);
  };
  for (const LibraryFault& fault : libraries) add(FixForLibrary(fault));
  const auto needs_installing = [](const LibraryFault& fault) {
    return fault.kind == LibraryFault::Kind::kMissing && fault.copies.empty();
  };
  if (std::ranges::any_of(libraries, needs_installing)) {
    add("what is installed outside the system's folders needs its folder in LD_LIBRARY_PATH");
  }
  if (fixes.empty() && !plugin.died) add(FixForMessage(plugin.reason));
  // A plugin whose table was accepted has a version, so the reason is the plugin's own.
  if (fixes.empty() && !plugin.died && !plugin.version.empty()) {
    add("see that its device is present, that the driver is installed, and that this user may use "
        "them");
  }
  if (fixes.empty()) add(ReportIt(plugin));
  if (!plugin.shadowed.empty())
    add("or remove this file, so that " + plugin.shadowed[0] + " is used");
  return fixes;
}

std::vector<std::string> FixesForNotes(const Probe& plugin) {
  std::vector<std::string> fixes;
  for (const std::string& device : plugin.devices) {
    for (const std::string& note : Split(device, ";")) {
      if (std::string fix = FixForMessage(note); !fix.empty()) fixes.push_back(std::move(fix));
    }
  }
  return fixes;
}

std::vector<std::string> FixesForSelfTest(const Probe& plugin, const SelfTest& test) {
  for (const SelfTest::Case& tried : test.cases) {
    const std::string fix = tried.result == "failed" ? FixForMessage(tried.detail) : "";
    if (!fix.empty()) return {fix};
  }
  std::vector<std::string> fixes = {ReportIt(plugin)};
  if (!test.died && plugin.name != "cpu" && !test.Having("passed").empty()) {
    fixes.push_back(fmt::format("until then, keep those operators off it: {}:exclude_ops={}",
                                plugin.name, Join(test.Having("failed"), "+")));
  }
  return fixes;
}

}  // namespace tenon::cli
