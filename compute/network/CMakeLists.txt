target_sources(starling_compute PRIVATE dense.cpp gather_batch.cpp naive.cpp softmax_loss.cpp)
