target_sources(
  starling_apps
  PRIVATE adaptive.cpp
          calibration.cpp
          fitter.cpp
          noise.cpp
          peaks.cpp
          pixel_kernels.cpp
          plateaus.cpp
          preview.cpp
          profile.cpp
          relief.cpp
          seams.cpp
          sky.cpp
          star_mask.cpp
          stars_app.cpp
          tile.cpp
          unevenness.cpp)
