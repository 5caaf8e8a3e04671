target_sources(starling_io PRIVATE container.cpp video.cpp)
starling_module(video SOURCES opencv_video.cpp OPENCV core imgproc videoio)
