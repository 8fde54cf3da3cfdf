"""This package finds what a change takes away from gradient checking without breaking a rule.

The unit is an `InputCheck`: one test comparing the gradient of one input, with some strength. `input_checks` matches
those of the base with those of the head. For each that is lost, `causes` says which edit did it, and `impact` what is
left of the input in other tests. `compare` groups them by cause into `Loss`es, and adds the losses that belong to no
single check, such as an edit to the harness.

Other modules each find one kind of loss that is not of an input's check: `outputs`, `opt_outs`, `borrowed_tests`, and
`new_work` for the gradients that a change brings and leaves unchecked. Whether a check is weaker, and whether an input
is checked, is for `evidence` to say.

To detect a new kind of loss, return a new `Cause` from `causes`, or build the `Loss` elsewhere and collect it in
`compare`. Then list its `kind` in docs/strength.md.
"""
