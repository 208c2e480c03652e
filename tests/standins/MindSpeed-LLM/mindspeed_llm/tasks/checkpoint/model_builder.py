class MegatronModel:
    """Stands in for the class on which the export sets the layout of Q, K and V."""
