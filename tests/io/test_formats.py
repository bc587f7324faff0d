import struct
import tracemalloc
from io import BytesIO

import laspy
import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

from tfpoint import io

SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
CORNERS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
FACES = "element face 2\nproperty list uchar int vertex_indices\n"


def ply(count, body, more="", kind="ascii"):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat {kind} 1.0\nelement vertex {count}\n{axes}{more}end_header\n"
    return header.encode() + (body.encode() if isinstance(body, str) else body)


def pcd(count, body, kind="binary"):
    header = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {count}\nDATA {kind}\n"
    return header.encode() + body


def npy(array, rows=None):
    np.save(file := BytesIO(), array)
    shape = f"({rows}, 3), }}".encode()
    return (
        file.getvalue().replace(b"(7, 3), }".ljust(len(shape)), shape) if rows else file.getvalue()
    )


def las(declared=7, compress=False):
    header = laspy.LasHeader(point_format=0, version="1.2")
    header.scales, header.offsets = np.full(3, 0.01), np.full(3, 500000.0)
    data = laspy.LasData(header)
    data.X, data.classification = np.full(7, 12345), np.full(7, 6)
    data.write(file := BytesIO(), do_compress=compress)
    content = bytearray(file.getvalue())
    struct.pack_into("<I", content, 107, declared)
    return bytes(content)


CLAIMS = {
    "text.ply": lambda count: ply(count, "1 2 3\n" * 7),
    "binary.ply": lambda count: ply(count, bytes(84), kind="binary_little_endian"),
    "text.pcd": lambda count: pcd(count, b"1 2 3\n" * 7, "ascii"),
    "binary.pcd": lambda count: pcd(count, bytes(84)),
    "packed.pcd": lambda count: pcd(count, struct.pack("<II", 1, 84) + b"0", "binary_compressed"),
    "a.off": lambda count: f"OFF\n{count} 0 0\n" + "1 2 3\n" * 7,
    "a.stl": lambda count: bytes(80) + struct.pack("<I", count) + bytes(350),
    "a.pts": lambda count: f"{count}\n" + "1 2 3\n" * 7,
    "a.npy": lambda count: npy(np.zeros((7, 3)), count),
    "a.las": las,
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_file_that_declares_ten_and_holds_seven_is_refused(saved, refusal, name):
    message = refusal(saved(name, CLAIMS[name](10)))
    assert "declares 10 " in message
    assert "holds 7" in message


@pytest.mark.parametrize(("count", "cause"), [(10**9, "the limit is"), (10**8, "cut off")])
@pytest.mark.parametrize("name", [*CLAIMS, "a.laz"])
def test_a_huge_claim_allocates_next_to_nothing(saved, refusal, name, count, cause):
    path = saved(name, CLAIMS[name](count) if name in CLAIMS else las(count, compress=True))
    assert cause in refusal(path)
    tracemalloc.start()
    try:
        refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", io.SUFFIXES)
def test_what_is_no_cloud_is_refused_in_every_format(tmp_path, saved, refusal, random, suffix):
    name = f"scan{suffix}"
    assert "does not exist" in refusal(tmp_path / name)
    assert "is empty" in refusal(saved(name, ""))
    assert "HTML page" in refusal(saved(name, "\n<!DOCTYPE html><html>404</html>"))
    assert refusal(saved(name, random.bytes(500)))
    assert refusal(saved(name, "Nothing to see.\n"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.e57", "1 2 3", "no known suffix"),
        ("a.ply", ply(0, ""), "no points"),
        ("a.ply", ply(4, CORNERS + "3 0 1 2\n3 0 1 9\n", FACES), "vertex 9"),
        ("a.ply", ply(4, CORNERS + "3 0 1 2\n", FACES), "declares 2 faces and holds 1"),
        ("a.off", f"OFF\n4 1 0\n{CORNERS}3 0 1", "cut off"),
        ("a.obj", "v 1 2 3\nv 1 2", "needs three numbers"),
        ("a.stl", "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\n", "cut off"),
        ("a.npy", npy(np.array([{}], object)), "pickled"),
        ("a.npy", npy(np.zeros((3, 100))), "shape [3, 100]"),
        ("a.npy", npy(np.zeros((2, 9, 3))), "one cloud"),
        ("a.npy", npy(np.zeros((0, 3))), "no points"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_the_message_names_the_cause(saved, refusal, name, content, cause):
    assert cause in refusal(saved(name, content))


def test_off_counts_may_be_glued_to_the_keyword(saved):
    body = CORNERS + "3 0 1 2\n3 0 2 3\n3 0 1 3\n3 1 2 3\n"
    for header in "OFF4 4 0\n", "# ein Würfel\nOFF\n\n4 4 0\n":
        cloud = io.read(saved("a.off", header + body))
        assert (cloud.xyz.tolist(), cloud.faces.shape) == (SQUARE, (4, 3))


def test_las_coordinates_are_scaled_in_float64(saved):
    cloud = io.read(saved("a.las", las()))
    assert (cloud.xyz[0, 0], cloud.labels[0]) == (500123.45, 6)


def test_an_obj_keeps_its_vertices_in_order_across_materials(saved):
    content = (
        "mtllib absent.mtl\nv 0 0 0\nv 1 0 0\nv\t1 1 0\nvt 0 0\nusemtl a\nf -3/1 -2/1 -1/1\n"
        "v 0 1 0\nv 9 9 9\nusemtl b\nf 1//1 3//1 \\\n4//1\n"
    )
    cloud = io.read(saved("a.obj", content))
    assert cloud.xyz.tolist() == [*SQUARE, [9, 9, 9]]
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3]]


def test_an_obj_has_colors_only_if_every_vertex_does(saved):
    cloud = io.read(saved("a.obj", "v 1 2 3 1 0 0\nvn 0 0 1\nv 4 5 6 0 0.5 0\nvn 0 1 0\n"))
    assert cloud.colors.tolist() == [[1, 0, 0], [0, 0.5, 0]]
    assert cloud.normals.tolist() == [[0, 0, 1], [0, 1, 0]]
    cloud = io.read(saved("b.obj", "v 1 2 3 1 0 0\nv 4 5 6 1.0\n"))
    assert (cloud.xyz.tolist(), cloud.colors) == ([[1, 2, 3], [4, 5, 6]], None)


def test_an_stl_with_undefined_normals_is_read_quietly(saved, caplog):
    corners = "".join(f"vertex {corner}\n" for corner in CORNERS.splitlines()[:3])
    content = f"solid a\nfacet normal -1.#IND 0 0\n{corners}endfacet\nendsolid a\n"
    assert io.read(saved("a.stl", content)).xyz.tolist() == SQUARE[:3]
    assert not caplog.records


@pytest.mark.parametrize("field", [96, 100], ids=["offset of the points", "count of records"])
def test_a_las_header_cannot_declare_more_than_the_file_holds(saved, refusal, field):
    content = bytearray(las())
    struct.pack_into("<I", content, field, 2**20)
    assert "lacks the records" in refusal(saved("a.las", content))


def test_an_absurd_count_gets_a_short_message(saved, refusal):
    assert refusal(saved("a.off", f"OFF\n{'7' * 3000} 0 0\n")).count("777") < 20


def test_a_ply_from_windows_with_map_coordinates_and_dark_colors(saved):
    colors = "".join(f"property uchar {name}\n" for name in ("Blue", "Green", "Red"))
    more = f"{colors}comment Größe\nproperty float scalar_Label\n"
    content = ply(1, "5000000.01 2 3 0 0 1 14\n", more).replace(b"\n", b"\r\n")
    cloud = io.read(saved("a.ply", content))
    assert (cloud.xyz[0, 0], cloud.labels.tolist()) == (5000000.01, [14])
    np.testing.assert_allclose(cloud.colors, [[1 / 255, 0, 0]])


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_fields_in_every_encoding(tmp_path, encoding):
    rows = np.array([[1, 2, 3, 0xFF0033, 7]] * 50)
    types = ["f4", "f4", "f4", "u4", "u4"]
    stored = PointCloud.from_points(rows, ["x", "y", "z", "rgb", "label"], types)
    stored.save(tmp_path / "a.pcd", encoding)
    cloud = io.read(tmp_path / "a.pcd")
    np.testing.assert_allclose(cloud.colors, [[1, 0, 0.2]] * 50)
    assert cloud.labels.tolist() == [7] * 50


@pytest.mark.parametrize("packed", ["16711731", repr(struct.unpack("<f", b"\x33\0\xff\0")[0])])
def test_pcd_text_spells_a_float_color_either_way(saved, packed):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 1\nDATA ascii\n"
    cloud = io.read(saved("a.pcd", f"{header}1  2\t3 {packed} \n"))
    np.testing.assert_allclose(cloud.colors, [[1, 0, 0.2]])


def test_npz_keys_are_found_by_name(tmp_path, refusal):
    path, xyz = tmp_path / "a.npz", np.array(SQUARE, float)
    np.savez(path, RGB=np.ones((4, 3), "u1"), seg=list("aabb"), Points=xyz, about={"a": 1})
    cloud = io.read(path)
    assert (cloud.xyz.tolist(), cloud.labels.tolist()) == (SQUARE, list("aabb"))
    np.testing.assert_allclose(cloud.colors, 1 / 255)
    np.savez(path, z=xyz[:, 2], y=xyz[:, 1], x=xyz[:, 0], label=3)
    assert (io.read(path).xyz.tolist(), io.read(path).labels) == (SQUARE, None)
    np.savez(path, points=xyz, label=3, seg=[0, 0, 1, 1])
    assert io.read(path).labels.tolist() == [0, 0, 1, 1]
    np.savez(path, anything=np.c_[xyz, [5, 5, 6, 6]])
    assert io.read(path, labelled=True).labels.tolist() == [5, 5, 6, 6]
    np.savez(path, points=xyz, labels=[1, 2])
    assert "2 values of label for 4 points" in refusal(path)


def test_find_files_passes_over_all_but_clouds(tmp_path, saved):
    clouds = [saved(name, "") for name in ("a/broken.ply", "a/deep/b.STL", "notebook_1.txt")]
    for name in (
        "a/.b.ply",
        ".git/a.ply",
        "a/README.txt",
        "LICENSE.txt",
        "Thumbs.db",
        "a/broken.seg",
    ):
        saved(name, "text")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert io.find_files(tmp_path) == clouds
