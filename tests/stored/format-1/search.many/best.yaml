# Trial 0, whose mean return was 10.
format: 1
algo: dqn
env: CartPole-v1
net_arch:
- 4
buffer_size: 32
batch_size: 4
learning_starts: 8
eval_episodes: 1
log_every: 32
steps: 64
preset: none
