"""The Reg space of LoNAS (Fang et al., 2023): chains of group-convolution blocks."""
