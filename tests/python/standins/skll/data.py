def FeatureSet(name, ids, features):
    return features
