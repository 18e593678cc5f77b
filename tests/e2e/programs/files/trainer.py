"""A Transformers job that resumes from its last checkpoint, trains two more steps, saves and rotates."""

import os
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

folder = sys.argv[1]
set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_positions=4, n_embd=8, n_layer=1, n_head=1))
if "UNSEEDED" in os.environ:
    torch.seed()
rows = [{"input_ids": row, "labels": row} for row in torch.randint(16, (16, 4))]
last = get_last_checkpoint(folder) if os.path.isdir(folder) else None
arguments = TrainingArguments(
    folder,
    max_steps=int(last.rpartition("-")[2]) + 2 if last else 2,
    per_device_train_batch_size=2,
    save_steps=1,
    save_total_limit=2,
    use_cpu=True,
    report_to=[],
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=rows)
trainer.train(resume_from_checkpoint=last)
trainer.save_model()
