image: ""
cpu: 200m
setting: one
