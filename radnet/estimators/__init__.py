"""All that is learned across patients, in one estimator that is refitted in each fold."""
