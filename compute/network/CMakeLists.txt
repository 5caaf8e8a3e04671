target_sources(starling_compute PRIVATE dense.cpp gather_batch.cpp softmax_loss.cpp)
