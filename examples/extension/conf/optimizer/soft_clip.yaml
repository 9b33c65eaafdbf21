defaults: [dpsgd] # its rate, batch size, steps and clip

_target_: soft_clip.SoftClip
gain: 1.0
