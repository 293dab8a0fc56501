"""What all the models share: data preparation, output, training and saving."""
