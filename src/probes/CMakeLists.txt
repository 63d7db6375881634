kilter_layer(probes USES kilter_base)
