target_sources(
  starling_apps
  PRIVATE batches.cpp
          cost_model.cpp
          data_parallel.cpp
          feed.cpp
          inference.cpp
          model_parallel.cpp
          predict.cpp
          recipe.cpp
          scheme.cpp
          sharing.cpp
          train.cpp
          training.cpp)
