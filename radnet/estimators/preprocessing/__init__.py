"""The steps before the classifier: groups, encoding, harmonisation, selection and balancing."""
