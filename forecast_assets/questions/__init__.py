"""What a forecaster is given and what it may answer, for every type of question alike."""
