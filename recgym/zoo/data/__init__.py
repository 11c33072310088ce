"""The four kinds of data that models train on, and how each is read and cut into batches."""
