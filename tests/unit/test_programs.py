"""Finding the sandbox's programs."""

from holdfast_sandbox import programs


def test_kubebuilder_assets_come_first(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert programs.find_program("etcd") == tmp_path / "etcd"
