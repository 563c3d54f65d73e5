"""Convolutional Hough Matching (Min and Cho, CVPR 2021): moving points from one photo to another."""
