target_sources(starling_io PRIVATE column_survey.cpp idx_file.cpp idx_folder.cpp labelled_array.cpp
                                   labelled_table.cpp labels.cpp photos.cpp samples.cpp)
