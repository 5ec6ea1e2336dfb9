"""Optional accelerations. `Learner.begin_epoch` and `tensor_step` make the only calls to them."""
