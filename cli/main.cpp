#include "apps/apps.hpp"

int main(int argc, char** argv) {
  using namespace starling;
  std::vector<std::unique_ptr<App>> owned;
  std::vector<App*> apps;
  for (const auto make : {make_stars_app, make_sky_app, make_filter_app, make_matmul_app,
                          make_nbody_app, make_train_app, make_predict_app}) {
    apps.push_back(owned.emplace_back(make()).get());
  }
  return run(argc, argv,
             {.name = "starling",
              .summary = "Parallel computing on a stack of small boards, or on this machine alone",
              .example = "mpirun -n 2 starling stars andromeda.tif --preview stars.png"},
             apps);
}
