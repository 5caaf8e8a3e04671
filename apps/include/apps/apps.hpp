#pragma once

#include <array>
#include <memory>

#include <starling/app.hpp>

namespace starling {

std::unique_ptr<App> make_stars_app();
std::unique_ptr<App> make_sky_app();
std::unique_ptr<App> make_filter_app();
std::unique_ptr<App> make_matmul_app();
std::unique_ptr<App> make_nbody_app();
std::unique_ptr<App> make_train_app();
std::unique_ptr<App> make_predict_app();
std::unique_ptr<App> make_generate_app();
std::unique_ptr<App> make_chat_app();
std::unique_ptr<App> make_serve_app();

inline constexpr std::array app_makers{
    make_stars_app, make_sky_app,     make_filter_app,   make_matmul_app, make_nbody_app,
    make_train_app, make_predict_app, make_generate_app, make_chat_app,   make_serve_app};

}  // namespace starling
