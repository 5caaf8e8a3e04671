target_sources(starling PRIVATE commands.cpp gemm_command.cpp gemm_trial.cpp)
