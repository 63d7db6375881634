kilter_layer(bench USES kilter_runtimes kilter_result)
