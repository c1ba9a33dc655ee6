"""The rival of serving.py: a plain FastAPI route around transformers' tokenizer."""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from transformers import AutoTokenizer

app = FastAPI()
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])


class Question(BaseModel):
    text: str


class Answer(BaseModel):
    ids: list[int]


# Its fastest form: no thread pool, and a declared answer, which pydantic writes.
@app.post("/v1/encode")
async def encode(question: Question) -> Answer:
    return Answer(ids=tokenizer.encode(question.text))


uvicorn.run(app, port=int(sys.argv[2]), log_level="error", access_log=False)
