target_sources(starling_cluster PRIVATE balancer.cpp)
