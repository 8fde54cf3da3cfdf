"""Holds a call as a sample, and has Paddle evaluate and differentiate it.

A `Value` is a tensor's content, dtype, device and layout. It lives outside Paddle, so each evaluation gets new tensors.
A `Sample` is a user's call, with a `Slot` where each tensor stood. Its `BoundFunction` maps named tensors to named
outputs, and the gradient of a bound function is one again, which is all that a higher order needs.

`nests` finds the tensors among arguments and results, and `signatures` names them. `layers` lends a `Layer` other
parameters, and `sparse` says where a sparse tensor stores its values. `autograd` runs the backward in a way that suits
the `graph`, and `settings` changes what is global and puts it back.
"""
