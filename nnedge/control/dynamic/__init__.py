"""Laws for processes with memory: predictive, inverse, PID and the single neuron."""
