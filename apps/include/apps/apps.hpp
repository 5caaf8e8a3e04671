#pragma once

#include <memory>

#include <starling/app.hpp>

namespace starling {

[[gnu::weak]] std::unique_ptr<App> make_stars_app();
[[gnu::weak]] std::unique_ptr<App> make_sky_app();
[[gnu::weak]] std::unique_ptr<App> make_filter_app();
[[gnu::weak]] std::unique_ptr<App> make_matmul_app();
[[gnu::weak]] std::unique_ptr<App> make_nbody_app();
[[gnu::weak]] std::unique_ptr<App> make_train_app();
[[gnu::weak]] std::unique_ptr<App> make_predict_app();

}  // namespace starling
