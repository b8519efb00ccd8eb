"""What the backends share of Gaussian mixtures: the arithmetic, and the operands' layouts."""
