kilter_layer(report USES kilter_result PRIVATE nlohmann_json::nlohmann_json)
