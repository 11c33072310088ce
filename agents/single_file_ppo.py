"""PPO in one file, with torch and Gymnasium alone: `python agents/single_file_ppo.py [STEPS]`."""

import sys

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode
from torch import nn

import recgym

ENVS, ROLLOUT, SLATE, MINIBATCH, EPOCHS = 256, 8, 10, 512, 1
DISCOUNT, GAE_LAMBDA, CLIP, LEARNING_RATE = 0.5, 0.95, 0.2, 0.01
GROUPS = ("reader", "context", "article", "pair", "mask")


class Policy(nn.Module):
    """One network scores every candidate, so nothing depends on a candidate's place."""

    def __init__(self, space):
        super().__init__()
        reader, context, article, pair = (space[group].shape[-1] for group in GROUPS[:4])
        self.actor = nn.Sequential(nn.Linear(article + pair, 32), nn.ReLU(), nn.Linear(32, 1))
        self.critic = nn.Sequential(nn.Linear(reader + context, 32), nn.ReLU(), nn.Linear(32, 1))

    def logits(self, seen):
        logits = self.actor(torch.cat([seen["article"], seen["pair"]], -1))[..., 0]
        return logits.masked_fill(seen["mask"] == 0, -1e9)

    def value(self, seen):
        return self.critic(torch.cat([seen["reader"], seen["context"]], -1))[..., 0]

    @torch.no_grad()
    def greedy_slates(self, observations):
        return self.logits(as_tensors(observations)).topk(SLATE).indices.numpy()


def as_tensors(observations):
    return {group: torch.as_tensor(observations[group]) for group in GROUPS}


def log_prob(logits, order):
    """Of the slate, if each position draws from the candidates left (Plackett-Luce)."""
    ranked = logits.gather(1, order)
    return (ranked - ranked.flip(1).logcumsumexp(1).flip(1))[:, :SLATE].sum(1)


@torch.no_grad()
def collect(envs, policy, seen):
    steps, errors, goes_on = [], [], []
    for _ in range(ROLLOUT):
        logits, value = policy.logits(seen), policy.value(seen)
        order = (logits - torch.empty_like(logits).exponential_().log()).argsort(1, descending=True)
        steps.append(seen | {"order": order, "log_prob": log_prob(logits, order), "value": value})
        observations, reward, terminated, truncated, info = envs.step(order[:, :SLATE].numpy())
        seen, ended = as_tensors(observations), torch.as_tensor(terminated | truncated)
        future = policy.value(seen) * ~ended
        for row in (truncated & ~terminated).nonzero()[0]:  # the reader has not left
            future[row] = policy.value(as_tensors(info["final_obs"][row]))
        errors.append(torch.as_tensor(reward).float() + DISCOUNT * future - value)
        goes_on.append(~ended)
    advantage = 0
    for step, error, carries in reversed([*zip(steps, errors, goes_on, strict=True)]):
        step["advantage"] = advantage = error + DISCOUNT * GAE_LAMBDA * carries * advantage
    return {key: torch.cat([step[key] for step in steps]) for key in steps[0]}, seen


def loss_of(policy, batch):
    ratio = (log_prob(policy.logits(batch), batch["order"]) - batch["log_prob"]).exp()
    gain = (batch["advantage"] - batch["advantage"].mean()) / (batch["advantage"].std() + 1e-8)
    surrogate = torch.min(ratio * gain, ratio.clamp(1 - CLIP, 1 + CLIP) * gain)
    value_error = policy.value(batch) - (batch["value"] + batch["advantage"])
    return 0.5 * value_error.square().mean() - surrogate.mean()


def train(steps=200_000, seed=0):
    torch.manual_seed(seed)
    mode = AutoresetMode.SAME_STEP
    envs = gym.make_vec("RecNews-v0", ENVS, action="slate", slate_size=SLATE, autoreset_mode=mode)
    policy = Policy(envs.single_observation_space)
    optimizer = torch.optim.Adam(policy.parameters(), LEARNING_RATE)
    seen = as_tensors(envs.reset(seed=seed * ENVS)[0])
    for _ in range(steps // (ENVS * ROLLOUT)):
        rollout, seen = collect(envs, policy, seen)
        for _ in range(EPOCHS):
            for rows in torch.randperm(ENVS * ROLLOUT).split(MINIBATCH):
                optimizer.zero_grad()
                loss_of(policy, {key: values[rows] for key, values in rollout.items()}).backward()
                nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
                optimizer.step()
    return policy


if __name__ == "__main__":
    trained = train(*map(int, sys.argv[1:]))
    results = recgym.evaluate(trained.greedy_slates, batched=True, action="slate", seeds=2)
    print(results.groupby("metric")["value"].mean()[["ctr", "clicks_per_reader"]])
