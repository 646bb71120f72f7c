"""Arrays in, arrays out: cells, Shapley kernels, sampled orders and bootstrap weights."""
