import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from clnb.models.pretrained import DEFAULT, pretrained, timm_network


def test_a_file_is_read_as_safetensors_where_the_publisher_has_npz(tmp_path, monkeypatch):
    name, asked = "vit_tiny_patch16_224.augreg_in21k", {}
    assert timm.models.get_pretrained_cfg(name).custom_load
    save_file({"w": torch.ones(1)}, file := tmp_path / "weights.safetensors")
    monkeypatch.setattr(timm, "create_model", lambda name, **options: asked.update(options))
    pretrained(name, file, 32)
    assert asked["pretrained_cfg_overlay"] == {"file": str(file), "custom_load": False}


def test_dinov2s_positions_are_scaled_with_antialiasing(tmp_path):
    positions = torch.rand(1, 1 + 8 * 8, 384, generator=torch.Generator().manual_seed(0))
    state = timm_network(DEFAULT, 28).state_dict() | {"pos_embed": positions}
    save_file(state, file := tmp_path / "weights.safetensors")
    grid = positions[:, 1:].view(1, 8, 8, 384).permute(0, 3, 1, 2)
    wanted = F.interpolate(grid, 2, mode="bicubic", antialias=True).flatten(2).mT
    torch.testing.assert_close(pretrained(DEFAULT, file, 28).network.pos_embed[:, 1:], wanted)
