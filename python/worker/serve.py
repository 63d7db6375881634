"""Runs in the user's own interpreter, and answers Kilter's requests about one pickle."""

from kilter_worker import channel

if __name__ == "__main__":
    channel.serve()
