"""From Dynamo's graph to the ATen graphs of the forward and the backward pass."""
