kilter_layer(proof USES kilter_base kilter_convert)
