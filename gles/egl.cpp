#include "egl.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include <starling/view.hpp>

// clang-format off
#define STARLING_EGL_CALLS(X)                                                                     \
  X(BindAPI) X(ChooseConfig) X(CreateContext) X(CreatePbufferSurface) X(DestroyContext)           \
  X(DestroySurface) X(GetCurrentContext) X(GetDisplay) X(GetError) X(GetProcAddress)              \
  X(Initialize) X(MakeCurrent) X(QueryString)
// clang-format on

namespace starling::gles {
namespace {

[[noreturn]] void cannot_start(std::string_view cause) {
  throw Error(fmt::format(
      "cannot start OpenGL ES: {}. Install libegl1, libgles2 and libgl1-mesa-dri on every node, "
      "or use --backend cpu",
      cause));
}

// Libraries are never closed, as drivers leave threads and exit handlers behind.
void* load(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) cannot_start(dlerror());
  return library;
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) cannot_start(dlerror());
}

bool mentions(const char* text, std::string_view word) {
  return text != nullptr && std::string_view(text).find(word) != std::string_view::npos;
}

struct Egl {
  explicit Egl(const std::string& name) {
    void* library = load(name);
#define STARLING_FIND(call) find(library, "egl" #call, call);
    STARLING_EGL_CALLS(STARLING_FIND)
#undef STARLING_FIND
  }

  template <class Function>
  Function extension(const char* name) const {
    return reinterpret_cast<Function>(GetProcAddress(name));
  }

  EGLDisplay display(EGLenum platform, void* native) const {
    const auto get = extension<PFNEGLGETPLATFORMDISPLAYEXTPROC>("eglGetPlatformDisplayEXT");
    return get == nullptr ? EGL_NO_DISPLAY : get(platform, native, nullptr);
  }

#define STARLING_DECLARE(name) decltype(&egl##name) name = nullptr;  // NOLINT
  STARLING_EGL_CALLS(STARLING_DECLARE)
#undef STARLING_DECLARE
};

/// Before EGL 1.5 only libGLESv2 need know the core functions.
Gl load_gl(const Egl& egl, EGLDisplay display) {
  const bool through_egl =
      mentions(egl.QueryString(display, EGL_EXTENSIONS), "get_all_proc_addresses");
  const auto address = [&](const char* name, auto& function) {
    if (through_egl) function = egl.extension<std::remove_reference_t<decltype(function)>>(name);
    if (function == nullptr) find(load("libGLESv2.so.2"), name, function);
  };
  Gl gl;
#define STARLING_FIND(call) address("gl" #call, gl.call);
  STARLING_GL_CALLS(STARLING_FIND)
#undef STARLING_FIND
  return gl;
}

/// The display stays initialised afterwards, because the process's other contexts share it.
class DisplayContext final : public EglContext {
 public:
  DisplayContext(const Egl& egl, EGLDisplay display) : egl_(egl), display_(display) {}
  DisplayContext(const DisplayContext&) = delete;
  DisplayContext& operator=(const DisplayContext&) = delete;

  ~DisplayContext() override {
    if (context_ == EGL_NO_CONTEXT) return;
    if (egl_.GetCurrentContext() == context_) {
      egl_.MakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    }
    if (surface_ != EGL_NO_SURFACE) egl_.DestroySurface(display_, surface_);
    egl_.DestroyContext(display_, context_);
  }

  bool start() {
    if (display_ == EGL_NO_DISPLAY || egl_.Initialize(display_, nullptr, nullptr) == 0)
      return false;
    const char* extensions = egl_.QueryString(display_, EGL_EXTENSIONS);
    const bool robust = mentions(extensions, "EGL_EXT_create_context_robustness");
    if (!create(!mentions(extensions, "EGL_KHR_surfaceless_context"), robust)) return false;

    gl = load_gl(egl_, display_);
    if (robust && mentions(text(GL_EXTENSIONS), "GL_EXT_robustness")) {
      gl.GetGraphicsResetStatus =
          egl_.extension<PFNGLGETGRAPHICSRESETSTATUSEXTPROC>("glGetGraphicsResetStatusEXT");
    }
    const char* name = text(GL_RENDERER);
    renderer = name == nullptr ? "unknown" : name;
    software =
        std::ranges::any_of(std::array{"llvmpipe", "softpipe", "swrast", "SwiftShader", "Software"},
                            [&](const char* word) { return mentions(name, word); });
    return true;
  }

  bool make_current() noexcept override {
    return egl_.GetCurrentContext() == context_ ||
           egl_.MakeCurrent(display_, surface_, surface_, context_) != 0;
  }

 private:
  const char* text(GLenum name) const { return reinterpret_cast<const char*>(gl.GetString(name)); }

  bool create(bool needs_surface, bool robust) {
    const std::array<EGLint, 5> wanted{EGL_RENDERABLE_TYPE, EGL_OPENGL_ES2_BIT, EGL_SURFACE_TYPE,
                                       needs_surface ? EGL_PBUFFER_BIT : 0, EGL_NONE};
    EGLConfig config = nullptr;
    EGLint found = 0;
    egl_.ChooseConfig(display_, wanted.data(), &config, 1, &found);
    if (found == 0 || egl_.BindAPI(EGL_OPENGL_ES_API) == 0) return false;

    const std::array<EGLint, 5> attributes{
        EGL_CONTEXT_CLIENT_VERSION, 2,
        robust ? EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT : EGL_NONE,
        EGL_LOSE_CONTEXT_ON_RESET_EXT, EGL_NONE};
    context_ = egl_.CreateContext(display_, config, EGL_NO_CONTEXT, attributes.data());
    if (context_ == EGL_NO_CONTEXT) return robust && create(needs_surface, false);
    if (needs_surface) {
      const std::array<EGLint, 5> size{EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
      surface_ = egl_.CreatePbufferSurface(display_, config, size.data());
    }
    return make_current();
  }

  Egl egl_;
  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;
  EGLSurface surface_ = EGL_NO_SURFACE;
};

std::vector<EGLDeviceEXT> hardware_devices(const Egl& egl) {
  const auto list = egl.extension<PFNEGLQUERYDEVICESEXTPROC>("eglQueryDevicesEXT");
  const auto describe = egl.extension<PFNEGLQUERYDEVICESTRINGEXTPROC>("eglQueryDeviceStringEXT");
  if (list == nullptr || describe == nullptr) return {};
  constexpr EGLint most = 16;
  std::vector<EGLDeviceEXT> devices(most);
  EGLint count = 0;
  list(most, devices.data(), &count);
  devices.resize(count);
  std::erase_if(devices, [&](EGLDeviceEXT device) {
    return mentions(describe(device, EGL_EXTENSIONS), "EGL_MESA_device_software");
  });
  return devices;
}

/// The first render node as a GBM device, which lasts as long as the process. Null without one.
void* gbm_device() {
  static void* const device = []() -> void* {
    const int node = ::open("/dev/dri/renderD128", O_RDWR | O_CLOEXEC);
    if (node < 0) return nullptr;
    void* library = dlopen("libgbm.so.1", RTLD_LAZY | RTLD_GLOBAL);
    void* create = library == nullptr ? nullptr : dlsym(library, "gbm_create_device");
    void* made = create == nullptr ? nullptr : reinterpret_cast<void* (*)(int)>(create)(node);
    if (made == nullptr) close(node);
    return made;
  }();
  return device;
}

}  // namespace

std::unique_ptr<EglContext> EglContext::open() {
  const char* other = std::getenv("STARLING_EGL_LIBRARY");
  const Egl egl(other != nullptr && *other != 0 ? other : "libEGL.so.1");
  std::unique_ptr<EglContext> best;
  const auto has_gpu = [&](EGLDisplay display) {
    auto context = std::make_unique<DisplayContext>(egl, display);
    if (context->start() && (!best || !context->software)) best = std::move(context);
    return best && !best->software;
  };

  const char* platforms = egl.QueryString(EGL_NO_DISPLAY, EGL_EXTENSIONS);
  if (mentions(platforms, "_platform_surfaceless") &&
      has_gpu(egl.display(EGL_PLATFORM_SURFACELESS_MESA, nullptr))) {
    return best;
  }
  if (mentions(platforms, "_platform_device")) {
    for (EGLDeviceEXT device : hardware_devices(egl)) {
      if (has_gpu(egl.display(EGL_PLATFORM_DEVICE_EXT, device))) return best;
    }
  }
  if (mentions(platforms, "_platform_gbm") && gbm_device() != nullptr &&
      has_gpu(egl.display(EGL_PLATFORM_GBM_KHR, gbm_device()))) {
    return best;
  }
  // ARM's own driver for the Mali knows only the default display.
  if (!best) has_gpu(egl.GetDisplay(EGL_DEFAULT_DISPLAY));
  if (!best) cannot_start(fmt::format("EGL found no driver (error {:#x})", egl.GetError()));
  return best;
}

}  // namespace starling::gles
