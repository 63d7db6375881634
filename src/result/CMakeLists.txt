kilter_layer(result USES kilter_base)
